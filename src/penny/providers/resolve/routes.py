"""Resolves a profile into the prices and bounds of a turn on it."""

from contextlib import suppress
from typing import NamedTuple

from penny.budget.pricing import FREE, Prices
from penny.config.loader import Profile
from penny.config.presets import ALWAYS_REASONING, is_among, skips_reasoning
from penny.errors import PennyError, Reason
from penny.limits import MAX_TEXT_CHARS
from penny.providers.resolve.prices import PriceTable, listed_prices, own_prices

# For a model whose window is not known.
DEFAULT_CONTEXT_CHARS = 100_000
DEFAULT_OUTPUT_TOKENS = 8192
# For a model that always reasons, which could spend a smaller cap before it begins to answer.
REASONING_OUTPUT_TOKENS = 25_000
# Generous for English and code. A denser latest turn is refused by the provider, never cut.
_CHARS_PER_TOKEN = 3
# What a server that cuts prompts is taken to have room for: three quarters of its smallest default window.
_SMALLEST_PROMPT_TOKENS = 3072


class Route(NamedTuple):
    profile: Profile
    prices: Prices
    max_context_chars: int
    max_output_tokens: int
    # The cap, or more where the provider's cap leaves out reasoning.
    billable_output_tokens: int
    # The window that Penny requests or was told of, which history must never overflow.
    window_tokens: int | None
    # The window in the price table, or 0.
    listed_window_tokens: int = 0
    # How far a default cap may be lowered, for a turn that the budget has no room for otherwise. 0 is not at all.
    least_output_tokens: int = 0

    @property
    def least_billable_tokens(self) -> int:
        """What is billable once the cap is as low as it may go."""
        if self.least_output_tokens:
            return self.billable_output_tokens - self.max_output_tokens + self.least_output_tokens
        return self.billable_output_tokens


async def resolve_route(profile: Profile, default_window: int | None, table: PriceTable, now_ms: int) -> Route:
    settings = profile.settings
    window = settings.context_tokens or default_window
    prices = own_prices(profile)
    uncapped = not profile.caps_reasoning and prices != FREE
    listing = None
    if prices is None:
        listing = await table.listing(profile, now_ms)
        prices = listed_prices(profile, listing, now_ms)
    elif not window and (uncapped or profile.preset.price_provider):
        with suppress(PennyError):  # A profile's own prices are the way round a table that cannot be read.
            listing = await table.listing(profile, now_ms)
    listed_window = listing.context_window if listing else None
    cap = settings.max_output_tokens or _default_cap(profile, window or listed_window)
    if window and cap >= window:
        raise PennyError(
            Reason.CONFIG_INVALID,
            f"[profiles.{profile.name}] max_output_tokens leaves no room for a prompt in a window of {window} "
            "tokens. Lower it, or raise context_tokens.",
        )
    if cuts_prompts(profile) and not window:
        window = _SMALLEST_PROMPT_TOKENS + cap
    known_window = window or listed_window
    chars = settings.max_context_chars or DEFAULT_CONTEXT_CHARS
    if known_window and known_window > cap and (window or not settings.max_context_chars):
        chars = min(settings.max_context_chars or MAX_TEXT_CHARS, (known_window - cap) * _CHARS_PER_TOKEN)
    if settings.max_reasoning_tokens is not None and not skips_reasoning(settings):
        billable = cap + settings.max_reasoning_tokens
    else:
        billable = _whole_window(profile, known_window) if uncapped and prices != FREE else cap
    least = DEFAULT_OUTPUT_TOKENS if cap > DEFAULT_OUTPUT_TOKENS and not settings.max_output_tokens else 0
    return Route(profile, prices, chars, cap, billable, window, listed_window or 0, least)


def cuts_prompts(profile: Profile) -> bool:
    """Whether the server drops what overflows its window without a word, and no request can forbid that."""
    is_ollama = profile.preset.name == "ollama" or profile.origin.endswith(":11434")
    return profile.preset.name == "lmstudio" or (is_ollama and profile.settings.protocol != "ollama")


def _default_cap(profile: Profile, window: int | None) -> int:
    always_reasons = profile.caps_reasoning and is_among(profile.settings.model, ALWAYS_REASONING)
    wanted = REASONING_OUTPUT_TOKENS if always_reasons else DEFAULT_OUTPUT_TOKENS
    return min(wanted, profile.preset.largest_default_cap or wanted, window // 4 if window else wanted)


def _whole_window(profile: Profile, window: int | None) -> int:
    if window is None:
        raise PennyError(
            Reason.PRICE_UNKNOWN,
            f"the reasoning of '{profile.settings.model}' cannot be capped, and its window is not known, so a turn "
            f"has no worst case. Set context_tokens under [profiles.{profile.name}].",
        )
    return window
