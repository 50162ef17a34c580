"""The keys of config.toml. docs/config.md explains each."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from penny.limits import MAX_TEXT_CHARS
from penny.money import MAX_DOLLARS

Protocol = Literal["openai", "openai-responses", "anthropic", "gemini", "ollama", "local"]
CapField = Literal["max_tokens", "max_completion_tokens"]
Chars = Annotated[int, Meta(gt=0, le=MAX_TEXT_CHARS)]
Tokens = Annotated[int, Meta(gt=0, le=100_000_000)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Word = Annotated[str, Meta(min_length=1)]

PROFILE_NAME = re.compile(r"\w[\w.-]{0,63}")
PRICE_KEYS = ("input_price", "output_price", "cached_input_price", "cache_write_price")
KEY_SOURCES = ("api_key_env", "api_key_command")
# What the bounds, the hold and the completion checks rest on, in each protocol's spelling.
RESERVED_BODY_FIELDS = frozenset(
    """model models messages input instructions system contents systeminstruction prompt stream streamoptions n
    ncmpl bestof candidatecount maxtokens maxcompletiontokens maxoutputtokens maxnewtokens npredict
    numpredict numctx truncate truncation shift tools functions websearchoptions previousresponseid
    conversation cachedcontent background""".split()
)
# The tables in which protocols nest such fields.
_NESTING_FIELDS = ("options", "generationconfig")


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def check_dollars(self, *keys: str) -> None:
        for key in keys:
            amount: Decimal | None = getattr(self, key)
            if amount is not None and not (amount.is_finite() and 0 <= amount <= MAX_DOLLARS):
                raise ValueError(f"`{key}` must be a number of dollars from 0 to {MAX_DOLLARS}")


class Budget(Table, frozen=True):
    per_turn: Decimal | None = None
    daily: Decimal | None = None
    monthly: Decimal | None = None

    def __post_init__(self) -> None:
        self.check_dollars("per_turn", "daily", "monthly")


class OverallBudget(Budget, frozen=True):
    # What a turn that the owner stops is closed at.
    stopped: Literal["hold", "estimate"] = "hold"


DEFAULT_BUDGET = OverallBudget(per_turn=Decimal(2), daily=Decimal(5), monthly=Decimal(50))


class ProfileSettings(Table, frozen=True, kw_only=True):
    protocol: Protocol
    model: Word
    preset: Word | None = None
    base_url: Word | None = None
    enabled: bool = True
    system: str = ""

    api_key_env: Word | None = None
    api_key_command: Word | Annotated[list[str], Meta(min_length=1)] | None = None
    allow_key_over_http: bool = False

    input_price: Decimal | None = None
    output_price: Decimal | None = None
    cached_input_price: Decimal | None = None
    cache_write_price: Decimal | None = None

    max_context_chars: Chars | None = None
    history_chars: Chars = 100_000
    max_output_tokens: Tokens | None = None
    max_output_chars: Chars = 200_000
    context_tokens: Annotated[int, Meta(ge=1024, le=100_000_000)] | None = None
    max_reasoning_tokens: Annotated[int, Meta(ge=0, le=100_000_000)] | None = None

    first_output_timeout_s: Seconds = 600
    idle_timeout_s: Seconds = 180
    total_timeout_s: Seconds = 3600
    max_retries: Annotated[int, Meta(ge=0, le=10)] = 2

    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    reasoning_effort: Word | None = None
    extra_headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}
    output_cap_field: CapField | None = None
    accept_missing_finish_reason: bool = False

    def __post_init__(self) -> None:
        self.check_dollars(*PRICE_KEYS)
        priced = any(getattr(self, key) is not None for key in PRICE_KEYS)
        if priced and (self.input_price is None or self.output_price is None):
            raise ValueError("a profile with its own prices needs both `input_price` and `output_price`")
        if self.context_tokens and (self.max_output_tokens or 0) >= self.context_tokens:
            raise ValueError("`max_output_tokens` must be less than `context_tokens`")
        _check_extra_body(self.extra_body)
        for name, value in self.extra_headers.items():
            if not (name.replace("-", "").replace("_", "").isalnum() and is_header_text(name + value)):
                raise ValueError(f"`extra_headers` entry {name!r} is not a valid HTTP header")
            if name.lower() in ("host", "content-length", "transfer-encoding", "accept-encoding"):
                raise ValueError(f"`extra_headers` cannot set {name}")


class Settings(Table, frozen=True):
    """The top level. Profiles are checked one by one, after `extends` is applied."""

    default_profile: Word | None = None
    max_concurrent_turns: Annotated[int, Meta(gt=0, le=10_000)] = 256
    budget: dict[str, Any] = {}
    profiles: dict[str, dict[str, Any]] = {}


def is_header_text(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _check_extra_body(body: dict[str, Any]) -> None:
    for key, value in body.items():
        spelling = key.lower().replace("_", "")
        nests = spelling in _NESTING_FIELDS
        if spelling in RESERVED_BODY_FIELDS or (nests and not isinstance(value, dict)):
            raise ValueError(f"`extra_body` cannot set `{key}`: Penny's bounds and holds depend on it")
        if nests:
            _check_extra_body(value)
