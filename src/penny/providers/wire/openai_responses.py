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
    parse,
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
    error_type: str | None = None  # OpenRouter


class _Item(Struct):
    type: str = ""
    phase: str | None = None


class _Text(Struct):
    text: str | None = None
    refusal: str | None = None


class _WholeItem(_Item):
    summary: list[_Text] | None = None
    content: list[_Text] | None = None


class _WholeReply(_Response):
    output: list[_WholeItem] | None = None


class _Event(Struct):
    type: str = ""
    object: Any = None
    delta: str = ""
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


_EVENT = msgspec.json.Decoder(_Event)
_WHOLE_REPLY = msgspec.json.Decoder(_WholeReply)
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
                self._refuse(event.delta)
            case "output_item.added" if event.item:
                self._begin_item(event.item)
            case "completed" | "incomplete" | "failed" as status:
                self._conclude(status, event.response or _Response())
            case "" if event.object == "response":
                self._read_whole(parse(payload, _WHOLE_REPLY))
            case kind if kind == "error" or event.error:
                self.fail(event.error or {"code": event.code, "message": event.message})

    def _begin_item(self, item: _Item) -> None:
        self._is_commentary = item.phase == "commentary"
        if item.type.endswith("_call"):
            self.end(TOOL_CALL)

    def _refuse(self, text: str) -> None:
        self.answer.add_output(text)
        self.end(FILTERED)

    def _read_whole(self, reply: _WholeReply) -> None:
        for item in reply.output or ():
            self._begin_item(item)
            is_answer = item.type == "message" and not self._is_commentary
            for part in item.summary or ():
                self.answer.add_reasoning(f"{part.text or ''}\n\n")
            for part in item.content or ():
                (self.answer.add_output if is_answer else self.answer.add_reasoning)(part.text or "")
                if part.refusal:
                    self._refuse(part.refusal)
        self._conclude(reply.status, reply)

    def _conclude(self, status: str | None, response: _Response) -> None:
        self.is_done = True
        # Earlier events only repeat the tier that was asked for.
        self.tier = response.service_tier or ""
        if response.usage:
            self._read_usage(response.usage)
        if "failed" in (status, response.status) or response.error:
            error = response.error or "no reason given"
            self.fail(error | {"error_type": response.error_type} if isinstance(error, dict) else error)
            if not (response.usage and (response.usage.is_byok or response.usage.cost)):
                self.waive_failed_answer()
        elif "incomplete" in (status, response.status):
            self.finish((response.incomplete_details or _Incomplete()).reason)
        elif status == "completed":
            self.end(AT_TOKEN_CAP if self._used_whole_cap() else COMPLETED)
        else:
            self.finish(status)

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
