"""OpenAI's Responses protocol."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from penny.model.events import COMPLETED
from penny.providers.wire.builders import responses_request
from penny.providers.wire.decoding import (
    AT_TOKEN_CAP,
    FILTERED,
    TOOL_CALL,
    Decoder,
    Wire,
    parse_event,
)
from penny.providers.wire.openai_chat import TokenDetails


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None
    cost: Any = None  # OpenRouter
    is_byok: bool | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    status: str | None = None
    service_tier: str | None = None
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Item(Struct):
    type: str = ""
    phase: str | None = None


class _Event(Struct):
    type: str = ""
    delta: str = ""
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


_EVENT = msgspec.json.Decoder(_Event)
_KNOWN = re.compile(r"|error|response\.(completed|incomplete|failed|output_item.added|(\w+_text|refusal).delta)")


class ResponsesDecoder(Decoder):
    endings = {"max_output_tokens": AT_TOKEN_CAP, "content_filter": FILTERED}  # noqa: RUF012
    _is_commentary = False

    def feed(self, payload: bytes) -> None:
        event = parse_event(payload, _EVENT, _KNOWN)
        if event is None:
            return
        match event.type.removeprefix("response."):
            case "output_text.delta" if not self._is_commentary:
                self.answer.add_output(event.delta)
            case "output_text.delta" | "reasoning_text.delta" | "reasoning_summary_text.delta":
                self.answer.add_reasoning(event.delta)
            case "reasoning_summary_part.done":
                self.answer.add_reasoning("\n\n")
            case "refusal.delta":
                self.answer.add_output(event.delta)
                self.end(FILTERED)
            case "output_item.added" if event.item:
                self._is_commentary = event.item.phase == "commentary"
                if event.item.type.endswith("_call"):
                    self.end(TOOL_CALL)
            case "completed" | "incomplete" | "failed" as status:
                self._conclude(status, event.response or _Response())
            case kind if kind == "error" or event.error:
                self.fail(event.error or {"code": event.code, "message": event.message})

    def _conclude(self, status: str, response: _Response) -> None:
        self.is_done = True
        # Earlier events only repeat the tier that was asked for.
        self.tier = response.service_tier or ""
        if response.usage:
            self._read_usage(response.usage)
        if "failed" in (status, response.status) or response.error:
            self.fail(response.error or "no reason given")
        elif "incomplete" in (status, response.status):
            self.finish((response.incomplete_details or _Incomplete()).reason)
        else:
            self.end(AT_TOKEN_CAP if self._used_whole_cap() else COMPLETED)

    def _used_whole_cap(self) -> bool:
        """llama.cpp and Ollama report an answer that they cut off as completed."""
        if self.usage is None:
            return False
        uncapped = 0 if self.call.route.profile.caps_reasoning else self.usage.reasoning_tokens
        return self.usage.output_tokens - uncapped >= self.call.route.max_output_tokens

    def _read_usage(self, usage: _Usage) -> None:
        if usage.input_tokens is not None and usage.output_tokens is not None:
            prompt = usage.input_tokens_details or TokenDetails()
            self.report_usage(
                usage.input_tokens,
                usage.output_tokens,
                cached=prompt.cached_tokens or 0,
                written=prompt.cache_write_tokens or 0,
                thought=(usage.output_tokens_details or TokenDetails()).reasoning_tokens or 0,
            )
        if not usage.is_byok:
            self.report_cost(usage.cost)


WIRE = Wire(responses_request, ResponsesDecoder)
