"""OpenAI's Chat Completions, as it is spoken by OpenAI and the many servers that imitate it."""

from typing import Any

import msgspec
from msgspec import Struct

from penny.model.events import COMPLETED
from penny.providers.wire.builders import chat_request
from penny.providers.wire.decoding import (
    COMMON_ENDINGS,
    FILTERED,
    TOOL_CALL,
    Decoder,
    Wire,
    parse,
)
from penny.providers.wire.framing import MalformedStream


class _Part(Struct):
    """Mistral sends content as a list of these."""

    text: str | None = None
    thinking: "list[_Part] | None" = None


class _Delta(Struct):
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[Any] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    # In a whole reply. Some streams repeat the answer here.
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class TokenDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _CostDetails(Struct):
    upstream_inference_cost: Any = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek
    cost_in_usd_ticks: int | None = None  # xAI
    cost: Any = None  # OpenRouter, with the next two
    is_byok: bool | None = None
    cost_details: _CostDetails | None = None
    service_tier: str | None = None  # Mistral


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    service_tier: str | None = None
    x_groq: "_Chunk | None" = None


_CHUNK = msgspec.json.Decoder(_Chunk)
_NO_CHOICE = _Choice()
_TICKS_PER_DOLLAR = 10**10


class ChatDecoder(Decoder):
    endings = COMMON_ENDINGS
    _is_whole_reply = False
    _has_finish_reason = False
    _latest_usage: _Usage | None = None

    def feed(self, payload: bytes) -> None:
        if payload.strip() == b"[DONE]":
            self._conclude()
            return
        chunk = parse(payload, _CHUNK)
        error, usage = chunk.error, chunk.usage
        if chunk.x_groq:
            error, usage = error or chunk.x_groq.error, usage or chunk.x_groq.usage
        self.tier = (usage and usage.service_tier) or chunk.service_tier or self.tier
        choice = chunk.choices[0] if chunk.choices else _NO_CHOICE
        self._read_choice(choice)
        self._latest_usage = usage or self._latest_usage
        if usage and self._has_finish_reason:
            self._read_usage(usage)
        if error := error or choice.error:
            self.fail(error)
        ends_in_error = choice.finish_reason == "error" or (error and not self.answer.chars)
        if ends_in_error or (usage and self.is_free):
            self.waive_failed_answer()
            # With the owner's own key, the upstream provider sends the bill.
            self.is_free &= not (usage and (usage.is_byok or usage.cost))

    def close(self) -> None:
        if self._is_whole_reply:
            self._conclude()
        else:
            self.is_done = self._has_finish_reason

    def _conclude(self) -> None:
        # Servers also send [DONE] after an abort, so it proves nothing without a finish reason.
        if self.ending is None and self.call.route.profile.settings.accept_missing_finish_reason:
            self.end(COMPLETED)
        if self.ending and self._latest_usage:
            self._read_usage(self._latest_usage)
        self.is_done = True

    def _read_choice(self, choice: _Choice) -> None:
        chars_before = self.answer.chars
        if choice.delta:
            self._read_delta(choice.delta)
        if choice.message and (choice.finish_reason or not choice.delta):
            if self._is_whole_reply:
                raise MalformedStream("it holds more than one whole reply")
            if not self.answer.chars:
                self._is_whole_reply = True
                self._read_delta(choice.message)
        if self.answer.chars > chars_before:  # Some servers send running counts, which do not cover this text.
            self.usage = self.reported_micros = self._latest_usage = None
        if choice.finish_reason:
            self._has_finish_reason = True
            self.finish(choice.finish_reason)

    def _read_delta(self, delta: _Delta) -> None:
        if thought := delta.reasoning_content or delta.reasoning:
            self.answer.add_reasoning(thought)
        if isinstance(delta.content, str):
            self.answer.add_output(delta.content)
        else:
            for part in delta.content or ():
                self.answer.add_reasoning("".join(inner.text or "" for inner in part.thinking or ()))
                self.answer.add_output(part.text or "")
        if delta.refusal:
            self.answer.add_output(delta.refusal)
            self.end(FILTERED)
        if delta.tool_calls:
            self.end(TOOL_CALL)

    def _read_usage(self, usage: _Usage) -> None:
        if usage.prompt_tokens is not None and usage.completion_tokens is not None:
            prompt = usage.prompt_tokens_details or TokenDetails()
            # xAI counts reasoning in the total but not in completion_tokens.
            output = max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens)
            self.report_usage(
                usage.prompt_tokens,
                output if usage.completion_tokens >= 0 else -1,
                cached=prompt.cached_tokens or usage.prompt_cache_hit_tokens or 0,
                written=prompt.cache_write_tokens or 0,
                thought=(usage.completion_tokens_details or TokenDetails()).reasoning_tokens or 0,
            )
        if usage.is_byok:  # `cost` is then only OpenRouter's fee.
            self.report_cost(usage.cost, (usage.cost_details or _CostDetails()).upstream_inference_cost)
        elif usage.cost_in_usd_ticks is not None and abs(usage.cost_in_usd_ticks) < 2**63:
            self.report_cost(usage.cost_in_usd_ticks / _TICKS_PER_DOLLAR)
        else:
            self.report_cost(usage.cost)


WIRE = Wire(chat_request, ChatDecoder, has_think_tags=True)
