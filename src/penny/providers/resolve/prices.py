"""Finds a profile's prices: its own, or those that genai-prices lists. Nothing is assumed to be free."""

import asyncio
import math
from contextlib import suppress
from decimal import Decimal
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from penny.budget.pricing import FREE, Prices, Rates
from penny.config.loader import Profile
from penny.config.presets import CACHE_WRITE_SURCHARGE
from penny.errors import PennyError, Reason
from penny.workers.parent import Worker, WorkerDied

# Request fields that can cost more than the list price.
_PRICED_FIELDS = {"speed", "plugins", "mcp_servers", "cache_control", "inference_geo", "search_parameters"}
_DAY_MS = 86_400_000
# How many days of prices one look-up covers.
_LOOKUP_DAYS = 14
_LOOKUP_CPU_S = 10

# Input, output, cached input, cache writes and reasoning.
_Columns = tuple[Decimal, Decimal, Decimal | None, Decimal | None, Decimal | None]


class _Period(msgspec.Struct):
    start_ms: int
    # None for a model that is listed without prices.
    base: _Columns | None = None
    tiers: list[tuple[int, _Columns]] = []
    per_thousand_requests: Decimal = Decimal(0)


class Listing(msgspec.Struct):
    context_window: int | None
    # Ascending. Each lasts until the next.
    periods: list[_Period]


class Lookup(NamedTuple):
    listing: Listing | None
    table_stamp: object
    span_ms: range


class PriceTable:
    """Remembers what genai-prices lists, for as long as that package stays as it is."""

    def __init__(self) -> None:
        self._lookups: dict[tuple[str, str, str], Lookup] = {}
        self._worker = Worker(f"{__package__}.price_table", _LOOKUP_CPU_S)
        self._worker_stamp: object = None
        self._fetching = asyncio.Lock()

    async def listing(self, profile: Profile, now_ms: int) -> Listing | None:
        if not self._is_remembered(profile, now_ms):
            await self._fetch(profile, now_ms)
        return self._lookups[_identity(profile)].listing

    def _is_remembered(self, profile: Profile, now_ms: int) -> bool:
        lookup = self._lookups.get(_identity(profile))
        return lookup is not None and now_ms in lookup.span_ms and lookup.table_stamp == _table_stamp()

    async def _fetch(self, profile: Profile, now_ms: int) -> None:
        async with self._fetching:
            if self._is_remembered(profile, now_ms):
                return
            if (stamp := _table_stamp()) != self._worker_stamp:
                self._worker.stop()
                self._worker_stamp = stamp
            yesterday_ms = (now_ms // _DAY_MS - 1) * _DAY_MS
            span_ms = range(yesterday_ms, yesterday_ms + _LOOKUP_DAYS * _DAY_MS)
            try:
                found = await self._worker.ask(*_identity(profile), span_ms.start, span_ms.stop)
            except (WorkerDied, OSError):
                raise PennyError(
                    Reason.PRICE_UNKNOWN,
                    "the price table cannot be read. Reinstall the genai-prices package, or set input_price and "
                    f"output_price under [profiles.{profile.name}] in the config.",
                    profile=profile.name,
                ) from None
            self._lookups[_identity(profile)] = Lookup(msgspec.convert(found, Listing | None), stamp, span_ms)


def _identity(profile: Profile) -> tuple[str, str, str]:
    return profile.settings.model, profile.preset.price_provider, profile.base_url


def _table_stamp() -> object:
    """Changes whenever the package is installed anew."""
    with suppress(OSError):
        found = _table_path().stat()
        return found.st_ino, found.st_mtime_ns, found.st_size
    return None


@cache
def _table_path() -> Path:
    package = find_spec("genai_prices")
    if not (package and package.origin):
        raise FileNotFoundError
    return Path(package.origin).with_name("data.py")


def own_prices(profile: Profile) -> Prices | None:
    settings = profile.settings
    if settings.input_price is not None and settings.output_price is not None:
        given = (
            settings.input_price,
            settings.output_price,
            settings.cached_input_price,
            settings.cache_write_price,
        )
        return Prices(_rates(profile, *given))
    if profile.is_embedded or (settings.protocol == "ollama" and not profile.is_ollama_cloud):
        return FREE
    return None


def listed_prices(profile: Profile, listing: Listing | None, now_ms: int) -> Prices:
    if listing is None:
        raise _unknown(profile)
    tier = profile.settings.extra_body.get("service_tier", "default")
    if tier not in ("default", "standard", "standard_only", "flex"):
        raise _unknown(profile, f" at service tier '{tier}'")
    for field in _PRICED_FIELDS & profile.settings.extra_body.keys():
        raise _unknown(profile, f" with `{field}`")
    period = next(period for period in reversed(listing.periods) if period.start_ms <= now_ms)
    if period.base is None:
        raise _unknown(profile)
    tiers = tuple((start, _rates(profile, *columns)) for start, columns in period.tiers)
    return Prices(_rates(profile, *period.base), tiers, math.ceil(period.per_thousand_requests * 1000))


def _rates(
    profile: Profile,
    plain: Decimal,
    output: Decimal,
    cached: Decimal | None = None,
    written: Decimal | None = None,
    reasoning: Decimal | None = None,
) -> Rates:
    is_anthropic = profile.settings.protocol == "anthropic"
    surcharge = CACHE_WRITE_SURCHARGE if is_anthropic else profile.preset.cache_write_surcharge
    return Rates(
        input=plain,
        cached_input=plain if cached is None else cached,
        cache_write=plain * surcharge if written is None else written,
        output=output,
        reasoning=output if reasoning is None else reasoning,
    )


def _unknown(profile: Profile, detail: str = "") -> PennyError:
    return PennyError(
        Reason.PRICE_UNKNOWN,
        f"no price is known for '{profile.settings.model}' at {urlsplit(profile.base_url).netloc}{detail}, so no "
        f"budget can cover it. Add its prices, or 0 if it is free, under [profiles.{profile.name}] in the config:\n"
        "  input_price = 3.00    # dollars per million tokens\n"
        "  output_price = 15.00",
        profile=profile.name,
    )
