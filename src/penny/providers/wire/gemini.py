"""Google's Gemini protocol. It has no marker: a finish reason and a clean end of the body stand in for one."""

from typing import Any

import msgspec
from msgspec import Struct

from penny.model.events import COMPLETED, failed
from penny.providers.wire.builders import gemini_request
from penny.providers.wire.decoding import (
    AT_TOKEN_CAP,
    FILTERED,
    TOOL_CALL,
    Decoder,
    Wire,
    parse,
)

_FILTERS = (
    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR ESCALATION PUP_LIMITED_DISABLED "
    "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
).split()
_AT_REQUEST_LIMIT = msgspec.structs.replace(
    AT_TOKEN_CAP, message="the answer reached the most tokens that the provider gives for one request"
)


class _Part(Struct, rename="camel"):
    text: str = ""
    thought: bool = False
    function_call: Any = None


class _Content(Struct):
    parts: list[_Part] | None = None


class _Candidate(Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None


class _Usage(Struct, rename="camel"):
    """Zeros are left out."""

    prompt_token_count: int = 0
    tool_use_prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0
    service_tier: str | None = None


class _Feedback(Struct, rename="camel"):
    block_reason: str | None = None


class _Chunk(Struct, rename="camel"):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Usage | None = None
    prompt_feedback: _Feedback | None = None
    error: Any = None


# Behind a gateway that drops `alt=sse`, the chunks come as one array.
_CHUNKS: msgspec.json.Decoder[_Chunk | list[_Chunk]] = msgspec.json.Decoder(_Chunk | list[_Chunk])


class GeminiDecoder(Decoder):
    endings = {"stop": COMPLETED, "max_tokens": AT_TOKEN_CAP, "continuation": _AT_REQUEST_LIMIT} | {
        name.lower(): failed(FILTERED.reason, f"{FILTERED.message} ({name})") for name in _FILTERS
    }
    # Proxies can send STOP early, so only a reason with no text after it counts.
    _is_finished = False
    _counts: _Usage | None = None

    def feed(self, payload: bytes) -> None:
        parsed = parse(payload, _CHUNKS)
        for chunk in parsed if isinstance(parsed, list) else (parsed,):
            if not self.is_done:
                self._read_chunk(chunk)

    def _read_chunk(self, chunk: _Chunk) -> None:
        if chunk.error:
            self.fail(chunk.error)
            return
        for candidate in (chunk.candidates or [])[:1]:
            for part in (candidate.content and candidate.content.parts) or ():
                self._read_part(part)
            if candidate.finish_reason:
                self._is_finished = True
                self.finish(candidate.finish_reason)
        if chunk.usage_metadata:
            self._counts = chunk.usage_metadata
            self.tier = self._counts.service_tier or self.tier
        if chunk.prompt_feedback and (reason := chunk.prompt_feedback.block_reason):
            self._is_finished = True
            self.end(failed("FILTERED", f"the provider blocked the prompt ({reason})"))

    def close(self) -> None:
        self.is_done = self._is_finished
        if self.is_done and (counts := self._counts):
            self.report_usage(
                counts.prompt_token_count + counts.tool_use_prompt_token_count,
                counts.candidates_token_count + counts.thoughts_token_count
                if counts.candidates_token_count >= 0
                else -1,
                cached=counts.cached_content_token_count,
                thought=counts.thoughts_token_count,
            )

    def _read_part(self, part: _Part) -> None:
        if part.text:
            self._is_finished, self._counts = False, None  # An earlier count does not cover this text.
            (self.answer.add_reasoning if part.thought else self.answer.add_output)(part.text)
        if part.function_call:
            self.end(TOOL_CALL)


WIRE = Wire(
    gemini_request,
    GeminiDecoder,
    models_path="/v1beta/models?pageSize=1000",
    key_header="x-goog-api-key",
    version_suffix="/v1beta",
)
