"""Anthropic's Messages protocol."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from penny.model.events import failed
from penny.providers.wire.builders import messages_request
from penny.providers.wire.decoding import (
    COMMON_ENDINGS,
    FILTERED,
    TOOL_CALL,
    Decoder,
    Wire,
    parse,
    parse_event,
    present,
)

# By preset, the categories in which a refusal before any output is not charged for. None is no named category.
_FREE_REFUSALS = {"anthropic": ("cyber", "cryptanalysis", "general_harms", None)}


class _OutputDetails(Struct):
    thinking_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: _OutputDetails | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None


class _Message(Struct):
    usage: _Usage | None = None


class _StopDetails(Struct):
    category: str | None = None
    explanation: str | None = None


class _Content(Struct):
    """The start of a block, a delta to one, or a delta to the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Event(Struct):
    type: str = ""
    message: _Message | str | None = None
    content_block: _Content | None = None
    delta: _Content | None = None
    usage: _Usage | None = None
    error: Any = None


class _WholeReply(_Content):
    content: list[_Content] | None = None
    usage: _Usage | None = None


_EVENT = msgspec.json.Decoder(_Event)
_WHOLE_REPLY = msgspec.json.Decoder(_WholeReply)
_KNOWN = re.compile(r"|error|message_(start|delta|stop)|content_block_(start|delta)")


class MessagesDecoder(Decoder):
    endings = COMMON_ENDINGS | {
        "schema_enforcement_failed": failed("SCHEMA_MISMATCH", "the provider could not hold the answer to the schema")
    }
    _has_blocks = False
    _counts = _Usage()

    def feed(self, payload: bytes) -> None:
        event = parse_event(payload, _EVENT, _KNOWN)
        if event is None:
            return
        content = event.delta or event.content_block or _Content()
        match event.type:
            case "content_block_delta" | "content_block_start":
                self._read_block(content)
            case "message_start" if isinstance(event.message, _Message) and event.message.usage:
                # Its output count is only the start of the answer.
                self._counts = msgspec.structs.replace(event.message.usage, output_tokens=None)
            case "message_delta":
                later = present(**msgspec.structs.asdict(event.usage or _Usage()))
                self._counts = msgspec.structs.replace(self._counts, **later)
                self._read_stop(content)
            case "message_stop":
                self.is_done = True
            case "message":
                reply = parse(payload, _WHOLE_REPLY)
                for block in reply.content or ():
                    self._read_block(block)
                self._counts, self.is_done = reply.usage or _Usage(), True
                self._read_stop(reply)
            case kind if kind == "error" or event.error:
                self.fail(event.error or event.message or "no reason given")

    def _read_block(self, block: _Content) -> None:
        self._has_blocks = True
        self.answer.add_reasoning(block.thinking or "")
        self.answer.add_output(block.text or "")
        if block.type == "tool_use":
            self.end(TOOL_CALL)

    def _read_stop(self, stop: _Content) -> None:
        if stop.stop_reason == "refusal" and (details := stop.stop_details):
            category = f" ({details.category})" if details.category else ""
            explanation = f": {details.explanation}" if details.explanation else ""
            self.end(failed(FILTERED.reason, f"{FILTERED.message}{category}{explanation}"))
            is_before_output = not self._has_blocks and self._counts.output_tokens == 0
            free = _FREE_REFUSALS.get(self.call.route.profile.preset.name, ())
            self.is_free = is_before_output and details.category in free
        if stop.stop_reason:
            self.finish(stop.stop_reason)
            self._report(self._counts)

    def _report(self, counts: _Usage) -> None:
        # Fast mode is priced as a tier, but has a field of its own.
        self.tier = "fast" if counts.speed == "fast" else counts.service_tier or ""
        self.region = counts.inference_geo or ""
        if counts.input_tokens is not None and counts.output_tokens is not None:
            cached, written = counts.cache_read_input_tokens or 0, counts.cache_creation_input_tokens or 0
            thought = (counts.output_tokens_details or _OutputDetails()).thinking_tokens or 0
            self.report_usage(counts.input_tokens + cached + written, counts.output_tokens, cached, written, thought)


WIRE = Wire(
    messages_request,
    MessagesDecoder,
    models_path="/v1/models?limit=1000",
    key_header="x-api-key",
    headers={"anthropic-version": "2023-06-01"},
    version_suffix="/v1",
)
