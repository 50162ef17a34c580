"""Resolves a profile into everything that a turn on it needs."""

import asyncio
from collections.abc import Awaitable, Callable
from fnmatch import fnmatch
from functools import partial
from typing import NamedTuple, TypeVar

from penny.budget.pricing import FREE, Prices
from penny.config.keyfolder import KeyFolder
from penny.config.loader import Profile
from penny.config.presets import SMALL_OUTPUT_CAPS
from penny.errors import PennyError, Reason
from penny.providers.embedded import models as local_models
from penny.providers.resolve.keys import check_safe_to_send, run_key_command, stored_or_environment_key
from penny.providers.resolve.prices import Listing, PriceTable, listed_prices, own_prices

DEFAULT_CONTEXT_CHARS = 100_000
DEFAULT_OUTPUT_TOKENS = 8192
OLLAMA_WINDOW_TOKENS = 16_384
# Generous for English and code. A denser latest turn is refused by the provider, never cut.
_CHARS_PER_TOKEN = 3
# What a server that cuts prompts is taken to have room for: three quarters of its smallest default window.
_SMALLEST_PROMPT_TOKENS = 3072

_T = TypeVar("_T")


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


class NotReady(Exception):
    """Something slow must be fetched first. Routing happens inside a transaction, which cannot wait."""

    def __init__(self, fetch: Callable[[], Awaitable[None]]) -> None:
        self.fetch = fetch


async def when_ready(attempt: Callable[[], Awaitable[_T]]) -> _T:
    while True:
        try:
            return await attempt()
        except NotReady as missing:
            await missing.fetch()


class Router:
    def __init__(self, keys: KeyFolder) -> None:
        self.keys = keys
        self._price_table = PriceTable()
        self._command_keys: dict[tuple[str, str], str] = {}
        self._commands: dict[tuple[str, str], asyncio.Task[None]] = {}

    def route(self, profile: Profile, now_ms: int) -> Route:
        settings = profile.settings
        window = settings.context_tokens or _default_window(profile)
        prices = own_prices(profile)
        uncapped = not profile.caps_reasoning and prices != FREE
        known_window, listed_window = window, None
        if prices is None or (uncapped and not window):
            listing = self._listing(profile, now_ms)
            prices = prices or listed_prices(profile, listing, now_ms)
            listed_window = listing.context_window if listing else None
            known_window = window or listed_window
        cap = settings.max_output_tokens or _default_cap(settings.model, known_window)
        if window and cap >= window:
            raise PennyError(
                Reason.CONFIG_INVALID,
                f"[profiles.{profile.name}] max_output_tokens leaves no room for a prompt in a window of {window} "
                "tokens. Lower it, or raise context_tokens.",
            )
        if cuts_prompts(profile) and not window:
            window = known_window = _SMALLEST_PROMPT_TOKENS + cap
        chars = settings.max_context_chars or DEFAULT_CONTEXT_CHARS
        if known_window and known_window > cap and (window or not settings.max_context_chars):
            chars = min(chars, (known_window - cap) * _CHARS_PER_TOKEN)
        if settings.max_reasoning_tokens is not None:
            billable = cap + settings.max_reasoning_tokens
        else:
            billable = _whole_window(profile, known_window) if uncapped else cap
        return Route(profile, prices, chars, cap, billable, window, listed_window or 0)

    def key(self, profile: Profile) -> str:
        if profile.settings.protocol == "local":
            return ""
        if profile.settings.api_key_command:
            key = self._command_keys.get(self._command(profile))
            if key is None:
                raise NotReady(partial(self._run_command, profile))
        else:
            key = stored_or_environment_key(profile, self.keys)
        check_safe_to_send(profile, key)
        return key

    def forget_key(self, profile: Profile) -> None:
        """After the provider rejects a key, the next turn runs the command again."""
        self._command_keys.pop(self._command(profile), None)

    @staticmethod
    def _command(profile: Profile) -> tuple[str, str]:
        """What a command printed for one origin is never kept for another."""
        return str(profile.settings.api_key_command), profile.origin

    async def _run_command(self, profile: Profile) -> None:
        """Simultaneous turns share one run, so a password manager prompts once."""
        command = self._command(profile)
        if command in self._command_keys:
            return
        if command not in self._commands:
            self._commands[command] = asyncio.create_task(self._fetch_key(profile, command))
        await asyncio.shield(self._commands[command])  # One caller's leaving must not cancel the others.

    async def _fetch_key(self, profile: Profile, command: tuple[str, str]) -> None:
        try:
            self._command_keys[command] = await run_key_command(profile)
        finally:
            del self._commands[command]

    def _listing(self, profile: Profile, now_ms: int) -> Listing | None:
        if lookup := self._price_table.remembered(profile, now_ms):
            return lookup.listing
        raise NotReady(partial(self._price_table.fetch, profile, now_ms))


def _default_window(profile: Profile) -> int | None:
    """The window that Penny asks for, on the protocols where it chooses one."""
    if profile.settings.protocol == "local":
        return local_models.default_window(profile.settings.model)
    return OLLAMA_WINDOW_TOKENS if profile.settings.protocol == "ollama" else None


def cuts_prompts(profile: Profile) -> bool:
    """Whether the server drops what overflows its window without a word, and no request can forbid that."""
    is_ollama = profile.preset.name == "ollama" or profile.origin.endswith(":11434")
    return profile.preset.name == "lmstudio" or (is_ollama and profile.settings.protocol != "ollama")


def _default_cap(model: str, window: int | None) -> int:
    caps = [cap for pattern, cap in SMALL_OUTPUT_CAPS.items() if fnmatch(model, pattern)]
    return min(DEFAULT_OUTPUT_TOKENS, *caps, window // 4 if window else DEFAULT_OUTPUT_TOKENS)


def _whole_window(profile: Profile, window: int | None) -> int:
    if window is None:
        raise PennyError(
            Reason.PRICE_UNKNOWN,
            f"the reasoning of '{profile.settings.model}' cannot be capped, and its window is not known, so a turn "
            f"has no worst case. Set context_tokens under [profiles.{profile.name}].",
        )
    return window
