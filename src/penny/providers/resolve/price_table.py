"""The worker that reads genai-prices. A fresh process sees an upgrade, and takes its 30 MB away when it ends."""

from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatch
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider

from penny.providers.resolve import price_gaps as gaps
from penny.workers.child import serve

_MINUTE_MS = 60_000


def find_listing(model: str, provider: str, base_url: str, from_ms: int, until_ms: int) -> dict[str, Any] | None:
    """In the shape of `prices.Listing`."""
    try:
        seller = get_snapshot().find_provider(model.lower(), provider or None, base_url)
    except LookupError:
        return None
    if not (found := _find_model(seller, model.lower().removeprefix(gaps.PREFIXES.get(seller.id, "")))):
        return None
    is_free = fnmatch(f"{seller.id}/{found.id}", gaps.FREE_MODELS)
    variants = found.price_variants or []
    tiers = sorted({each.when["service_tier"] for each in variants if each.when.keys() == {"service_tier"}})
    constraints = [each.constraint for each in variants if each.constraint]
    periods, previous = [], None
    # Prices can depend on the date and the time of day, by rules that only the library knows.
    varies = isinstance(found.prices, list) or constraints
    for start_ms in range(from_ms, until_ms, _MINUTE_MS) if varies else [from_ms]:
        when = datetime.fromtimestamp(start_ms / 1000, UTC)
        prices = found.get_prices(when)
        if (state := (id(prices), [each.active(when) for each in constraints])) != previous:
            standard = {"base": ["0"] * 5} if is_free else _card(prices)
            cards = {tier: _card(found.get_prices(when, {"service_tier": tier})) for tier in tiers}
            # The library answers with the standard prices for a tier that has none yet.
            priced = {tier: card for tier, card in cards.items() if card and card != standard}
            periods.append({"start_ms": start_ms, "standard": standard, "service_tiers": priced})
            previous = state
    return {
        "context_window": found.context_window or gaps.WINDOWS.get(f"{seller.id}/{found.id}"),
        "uncounted": _uncounted(found.id, prices),
        "periods": periods,
    }


def _find_model(seller: Provider, name: str) -> ModelInfo | None:
    everyone = get_snapshot().providers
    makers = [each for each in everyone if each.id in gaps.RESOLD_AT_LIST_PRICE.get(seller.id, [each.id])]

    def priced_as(table: dict[str, str]) -> ModelInfo | None:
        for pattern, other in table.items():
            if fnmatch(f"{seller.id}/{name}", pattern):
                maker, _, model = other.partition("/")
                return get_snapshot().find_provider(None, maker, None).find_model(model)
        return None

    return priced_as(gaps.MOVED) or seller.find_model(name, all_providers=makers) or priced_as(gaps.UNLISTED)


def _uncounted(model: str, listed: ModelPrice) -> str:
    if listed.output_image_mtok or listed.output_video_mtok:
        return "pictures"
    return next((what for pattern, what in gaps.UNCOUNTED.items() if fnmatch(model, pattern)), "")


def _card(listed: ModelPrice) -> dict[str, Any] | None:
    if not (listed.input_mtok and listed.output_mtok):
        return None
    columns = (
        listed.input_mtok,
        listed.output_mtok,
        listed.cache_read_mtok,
        listed.cache_write_mtok,
        listed.output_reasoning_mtok,
    )
    starts = sorted({tier.start for column in columns for tier in getattr(column, "tiers", ())})
    return {
        "base": [_at(column, 0) for column in columns],
        "tiers": [(start, [_at(column, start + 1) for column in columns]) for start in starts],
        "per_thousand_requests": _at(listed.requests_kcount, 0) or "0",
    }


def _at(price: Any, input_tokens: int) -> str | None:
    """A listed price is absent, a number, or tiered by the size of the prompt."""
    if price is None:
        return None
    if isinstance(price, Decimal):
        return str(price)
    return str([price.base, *(tier.price for tier in price.tiers if input_tokens > tier.start)][-1])


if __name__ == "__main__":
    get_snapshot()
    serve(find_listing)
