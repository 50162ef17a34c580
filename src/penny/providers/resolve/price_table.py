"""The worker that reads genai-prices. A fresh process sees an upgrade, and takes its 30 MB away when it ends."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelPrice

from penny.workers.child import serve

_MINUTE_MS = 60_000


def find_listing(model: str, provider: str, base_url: str, from_ms: int, until_ms: int) -> dict[str, Any] | None:
    """In the shape of `prices.Listing`."""
    try:
        found = get_snapshot().find_provider_model(model, None, provider or None, base_url)[1]
    except LookupError:
        return None
    periods, previous = [], None
    # Prices can depend on the date and the time of day, by rules that only the library knows.
    for start_ms in range(from_ms, until_ms, _MINUTE_MS) if isinstance(found.prices, list) else [from_ms]:
        prices = found.get_prices(datetime.fromtimestamp(start_ms / 1000, UTC))
        if prices is not previous:
            periods.append({"start_ms": start_ms, **_plain(prices)})
            previous = prices
    return {"context_window": found.context_window, "periods": periods}


def _plain(listed: ModelPrice) -> dict[str, Any]:
    if not (listed.input_mtok and listed.output_mtok):
        return {}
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
