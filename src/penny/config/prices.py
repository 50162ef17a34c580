"""Finds a profile's prices: its own, or those that genai-prices lists. Nothing is assumed to be free."""

import math
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from penny.config.loader import Profile
from penny.config.presets import CACHE_WRITE_SURCHARGE
from penny.core.pricing import FREE, Prices, Rates
from penny.errors import PennyError, Reason

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Request fields that can cost more than the list price.
_PRICED_FIELDS = {"speed", "plugins", "mcp_servers", "cache_control", "inference_geo", "search_parameters"}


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
    if settings.protocol == "local" or (settings.protocol == "ollama" and not is_ollama_cloud(profile)):
        return FREE
    return None


def is_ollama_cloud(profile: Profile) -> bool:
    host = urlsplit(profile.base_url).hostname or ""
    return profile.settings.model.lower().endswith((":cloud", "-cloud")) or f".{host}".endswith(".ollama.com")


def find_listing(profile: Profile) -> "ModelInfo | None":
    """Slow the first time: importing the table takes half a second and 30 MB, so it waits until needed."""
    from genai_prices.data_snapshot import get_snapshot

    provider = profile.preset.price_provider or None
    try:
        return get_snapshot().find_provider_model(profile.settings.model, None, provider, profile.base_url)[1]
    except LookupError:
        return None


def listed_prices(profile: Profile, listing: "ModelInfo | None", now_ms: int) -> Prices:
    if listing is None:
        raise _unknown(profile)
    tier = profile.settings.extra_body.get("service_tier", "default")
    if tier not in ("default", "standard", "standard_only", "flex"):
        raise _unknown(profile, f" at service tier '{tier}'")
    for field in _PRICED_FIELDS & profile.settings.extra_body.keys():
        raise _unknown(profile, f" with `{field}`")
    listed = listing.get_prices(datetime.fromtimestamp(now_ms / 1000, UTC))
    if not (listed.input_mtok and listed.output_mtok):
        raise _unknown(profile)
    columns = (
        listed.input_mtok,
        listed.output_mtok,
        listed.cache_read_mtok,
        listed.cache_write_mtok,
        listed.output_reasoning_mtok,
    )

    def rates_for(input_tokens: int) -> Rates:
        return _rates(profile, *(_at(column, input_tokens) for column in columns))

    starts = sorted({tier.start for column in columns for tier in getattr(column, "tiers", ())})
    per_request = math.ceil((_at(listed.requests_kcount, 0) or 0) * 1000)
    return Prices(rates_for(0), tuple((start, rates_for(start + 1)) for start in starts), per_request)


def _at(price: Any, input_tokens: int) -> Any:
    """A listed price is absent, a number, or tiered by the size of the prompt."""
    if price is None or isinstance(price, Decimal):
        return price
    return [price.base, *(tier.price for tier in price.tiers if input_tokens > tier.start)][-1]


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
