"""What every protocol is given, and what it must provide."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

from penny.model.events import COMPLETED, Ending, State, Usage, failed
from penny.model.parts import Message, Role
from penny.money import MICROS_PER_DOLLAR
from penny.providers.resolve.routes import Route
from penny.providers.wire.answer import Answer
from penny.providers.wire.framing import MalformedStream

Json = dict[str, Any]

# Past these, a report is a provider's bug. The cost is then unknown, and the hold stays.
MAX_BELIEVABLE_TOKENS = 100_000_000
MAX_BELIEVABLE_DOLLARS = 100_000

AT_TOKEN_CAP = Ending(State.TRUNCATED, "TOKEN_CAP", "the answer reached max_output_tokens or filled the model's window")
FILTERED = failed("FILTERED", "the provider refused or filtered the answer")
TOOL_CALL = failed("TOOL_CALL", "the model asked for a tool, and Penny has none")
# Servers that imitate a protocol often keep their own engine's word, or borrow another protocol's.
COMMON_ENDINGS = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"), COMPLETED),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), AT_TOKEN_CAP),
    **dict.fromkeys(("content_filter", "refusal"), FILTERED),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), TOOL_CALL),
    "error": failed("PROVIDER_ERROR", "the provider ended the answer with an error, and gave no reason"),
}
# The presets whose documents say that an answer which ends in an error is not charged for.
_ERRORS_ARE_FREE = ("openrouter",)

_T = TypeVar("_T")


class Call(NamedTuple):
    route: Route
    api_key: str
    messages: Sequence[Message]
    # A JSON Schema that the answer must follow.
    schema: Json | None = None
    # The bound that the hold rests on.
    max_input_tokens: int = 0
    # The last message starts with recall, which the next prompt will not repeat.
    has_recall: bool = False
    # The same for every turn of a conversation, for providers that route by it to their cache.
    cache_key: str = ""

    @property
    def system(self) -> str:
        return self.messages[0].text if self.messages[0].role == "system" else ""

    @property
    def dialogue(self) -> Sequence[Message]:
        return self.messages[bool(self.system) :]


class Decoder(ABC):
    """Reads one response's payloads into `answer`, and notes how it ended."""

    # The provider's finish reasons, in lower case. Any other is a failure.
    endings: ClassVar[Mapping[str, Ending]]

    def __init__(self, call: Call, answer: Answer) -> None:
        self.call = call
        self.answer = answer
        self.ending: Ending | None = None
        # The completion marker has come, and nothing after it matters.
        self.is_done = False
        # Only final figures go here: a hold is settled on them.
        self.usage: Usage | None = None
        self.reported_micros: int | None = None
        # The service tier and the region that the response names, in the provider's own words.
        self.tier = self.region = ""
        # The provider's documents say that an ending like this one is not charged for, whatever `usage` says.
        self.is_free = False
        # What the provider sent in place of the rest of the answer.
        self.error: object = None

    @abstractmethod
    def feed(self, payload: bytes) -> None: ...

    def close(self) -> None:  # noqa: B027 (most protocols have a marker of their own)
        """The body ended cleanly."""

    def finish(self, reason: str | None) -> None:
        ending = self.endings.get((reason or "").lower())
        self.end(ending or failed("UNEXPECTED_FINISH", f"the provider ended the answer with reason {reason!r}"))

    def end(self, ending: Ending) -> None:
        """A later word can make the ending worse, never better."""
        if self.ending is None or self.ending == COMPLETED or (self.ending.state != ending.state == State.FAILED):
            self.ending = ending

    def fail(self, error: object) -> None:
        self.ending = failed("PROVIDER_ERROR", f"the provider reported an error: {describe_error(error)}")
        self.error, self.is_done = error, True

    def waive_failed_answer(self) -> None:
        """Searches and the like are charged for even so."""
        profile = self.call.route.profile
        has_extras = "plugins" in profile.settings.extra_body or ":online" in profile.settings.model
        self.is_free = profile.preset.name in _ERRORS_ARE_FREE and not has_extras and self.reported_micros is None

    def report_usage(self, total_in: int, total_out: int, cached: int = 0, written: int = 0, thought: int = 0) -> None:
        in_range = all(0 <= n <= MAX_BELIEVABLE_TOKENS for n in (total_in, total_out, cached, written, thought))
        # Gateways that do not count send zeros, which must not pass for a free answer.
        is_counted = total_in > 0 and (total_out > 0 or not self.answer.chars)
        self.usage = None
        if in_range and is_counted and cached + written <= total_in:
            self.usage = Usage(
                input_tokens=total_in,
                output_tokens=total_out,
                cached_input_tokens=cached,
                cache_write_tokens=written,
                reasoning_tokens=min(thought, total_out),
            )

    def report_cost(self, *dollars: Any) -> None:
        """Call it after `report_usage`: a zero counts only beside token counts that can be believed."""
        if all(type(d) in (int, float) and 0 <= d <= MAX_BELIEVABLE_DOLLARS for d in dollars):
            micros = math.ceil(sum(Decimal(str(amount)) for amount in dollars) * MICROS_PER_DOLLAR)
            self.reported_micros = micros if micros or self.usage else None


class Wire(NamedTuple):
    # The path under the base URL, and the body.
    request: Callable[[Call], tuple[str, Json]]
    decoder: type[Decoder]
    # The path that lists models.
    models_path: str = "/models"
    key_header: str = "authorization"
    headers: Mapping[str, str] = {}
    # A version that the base URL may or may not end with; the paths include it.
    version_suffix: str = ""
    # Servers of open models speak it, and may leave reasoning in the answer.
    has_think_tags: bool = False


def parse(payload: bytes, shape: msgspec.json.Decoder[_T]) -> _T:
    try:
        try:
            return shape.decode(payload)
        except msgspec.DecodeError:
            # Servers split emoji between deltas as surrogate escapes, which only the standard parser lets by.
            parsed: _T = msgspec.convert(json.loads(payload.decode()), shape.type)
            return parsed
    except msgspec.ValidationError as error:
        raise MalformedStream(f"an event has the wrong shape ({error})") from None
    except (ValueError, RecursionError):
        raise MalformedStream("an event is not valid JSON") from None


class _Typed(msgspec.Struct):
    type: str = ""


_TYPED = msgspec.json.Decoder(_Typed)


def parse_event(payload: bytes, shape: msgspec.json.Decoder[_T], known: re.Pattern[str]) -> _T | None:
    """For protocols whose events name their type. One of an unknown type may have any shape, and gives None."""
    if payload.strip() == b"[DONE]":  # Some gateways add it. It is not these protocols' marker.
        return None
    try:
        return parse(payload, shape)
    except MalformedStream:
        if known.fullmatch(parse(payload, _TYPED).type):
            raise
        return None


def describe_error(error: object) -> str:
    """The provider's own words and code, from any of the shapes that providers use."""
    while isinstance(error, list) and error:
        error = error[0]
    if not isinstance(error, dict):
        return str(error)
    if error.get("error"):
        return describe_error(error["error"])
    # OpenRouter's own message can be generic, with the cause beside it.
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    codes = (metadata.get("error_type"), *map(error.get, ("error_type", "status", "code", "type")))
    code = next((code for code in codes if isinstance(code, str)), error.get("code"))
    message = error.get("message") or error.get("detail") or "no reason given"
    if cause := metadata.get("raw") or metadata.get("reasons"):
        message = f"{message}: {', '.join(map(str, cause)) if isinstance(cause, list) else cause}"
    return f"{message} ({code})" if code else str(message)


def spoken(messages: Sequence[Message]) -> list[tuple[Role, str]]:
    return [(message.role, message.text) for message in messages]


def present(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None and value != {} and value != ""}
