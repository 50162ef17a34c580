"""Finds a profile's prices: its own, or those that genai-prices lists. Nothing is assumed to be free."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from fnmatch import fnmatch
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from penny.budget.pricing import FREE, ORDINARY_TIERS, Prices, Rates, worst_case_micros
from penny.config.loader import Profile
from penny.config.presets import CACHE_WRITE_SURCHARGE
from penny.errors import PennyError, Reason
from penny.workers.parent import Worker, WorkerDied

# Request fields that can cost more than the list price, each with the values at which it does not. The names are in
# lower case and have no underscores, so as to match each protocol's spelling.
_PRICED_FIELDS: dict[str, tuple[str, ...]] = {
    "servicetier": ORDINARY_TIERS,
    "speed": ("standard",),
    "inferencegeo": ("global",),
    "promptcacheoptions.ttl": ("30m",),
    "reasoning.mode": ("standard",),
    "audio": (),
    "cachecontrol": (),
    "fallbacks": (),
    "mcpservers": (),
    "plugins": (),
    "searchparameters": (),
}
_DAY_MS = 86_400_000
# How many days of prices one look-up covers.
_LOOKUP_DAYS = 14
_LOOKUP_CPU_S = 10

# Input, output, cached input, cache writes and reasoning.
_Columns = tuple[Decimal, Decimal, Decimal | None, Decimal | None, Decimal | None]


class _Card(msgspec.Struct):
    base: _Columns
    tiers: list[tuple[int, _Columns]] = []
    per_thousand_requests: Decimal = Decimal(0)


class _Period(msgspec.Struct):
    start_ms: int
    # None for a model that is listed without prices.
    standard: _Card | None
    service_tiers: dict[str, _Card]


class Listing(msgspec.Struct):
    context_window: int | None
    # What the model is billed for that its token counts do not show, if anything.
    uncounted: str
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
                # A turn that starts at the end of the span can run for a day.
                found = await self._worker.ask(*_identity(profile), span_ms.start, span_ms.stop + _DAY_MS)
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
    if listing.uncounted:
        raise _unknown(profile, f" with its {listing.uncounted}")
    for field, value in _fields(profile.settings.extra_body):
        harmless = _PRICED_FIELDS.get(field.lower().replace("_", ""))
        if harmless is not None and str(value).lower() not in harmless:
            raise _unknown(profile, f" with `{field}` set to '{value}'" if harmless else f" with `{field}`")
    current = next(period for period in reversed(listing.periods) if period.start_ms <= now_ms)
    deadline_ms = now_ms + profile.settings.total_timeout_s * 1000
    coming = [period for period in listing.periods if now_ms < period.start_ms <= deadline_ms and period.standard]
    prices = _period_prices(profile, current)
    if coming:
        timeline = [(now_ms, prices), *((period.start_ms, _period_prices(profile, period)) for period in coming)]
        dearest = max(timeline, key=lambda entry: worst_case_micros(entry[1], 1_000_000, 1_000_000))
        if dearest[1] is not prices:
            return msgspec.structs.replace(prices, rise=dearest)
    return prices


def _fields(body: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for key, value in body.items():
        yield key, value
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())


def _period_prices(profile: Profile, period: _Period) -> Prices:
    if period.standard is None:
        raise _unknown(profile)
    if (prices := _card_prices(profile, period.standard)) == FREE:
        return FREE
    return msgspec.structs.replace(
        prices,
        service_tiers=tuple((name, _card_prices(profile, card)) for name, card in period.service_tiers.items()),
        regions=tuple(profile.preset.region_surcharges.items()),
    )


def _card_prices(profile: Profile, card: _Card) -> Prices:
    tiers = tuple((start, _rates(profile, *columns)) for start, columns in card.tiers)
    prices = Prices(_rates(profile, *card.base), tiers, math.ceil(card.per_thousand_requests * 1000))
    for pattern, factor in profile.preset.host_surcharges.items():
        if fnmatch(urlsplit(profile.base_url).hostname or "", pattern):
            return prices.times(factor)
    return prices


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
