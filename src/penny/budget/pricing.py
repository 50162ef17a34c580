"""What a turn can cost at worst, and what it did cost.

Rates are dollars per million tokens, which is also millionths of a dollar per token.
"""

import math
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct, structs

from penny.model.events import Usage

TOKENS_PER_MESSAGE = 16
# Room for a chat template's own text.
TOKENS_PER_PROMPT = 512
TYPICAL_BYTES_PER_TOKEN = 4
_SLICE_CHARS = 256
# What providers call the service tiers that cost no more than the list price.
ORDINARY_TIERS = ("default", "standard", "standard_only", "on_demand", "unspecified", "flex")
# The same text can count a little differently in another prompt, or on a counting endpoint.
_COUNT_MARGIN = 1.1
MOST_BYTES_PER_TOKEN = 8


class Rates(Struct, frozen=True, array_like=True):
    input: Decimal
    cached_input: Decimal
    cache_write: Decimal
    output: Decimal
    reasoning: Decimal

    def times(self, factor: Decimal) -> "Rates":
        return Rates(*(rate * factor for rate in structs.astuple(self)))


class Prices(Struct, frozen=True, array_like=True):
    """Holds store this as an array, so a new field goes last and has a default."""

    base: Rates
    # (input tokens, rates), ascending. A longer prompt is charged wholly at that tier's rates.
    tiers: tuple[tuple[int, Rates], ...] = ()
    per_request_micros: int = 0
    # By the name that a response gives. None where the owner set the prices, which then stand for any tier.
    service_tiers: "tuple[tuple[str, Prices], ...] | None" = None
    # What the rates are multiplied by in each region that a response may name.
    regions: tuple[tuple[str, Decimal], ...] = ()
    # Dearer prices that start before the turn must end, and when they do.
    rise: "tuple[int, Prices] | None" = None

    def reachable(self, input_tokens: int) -> list[Rates]:
        return [self.base, *(rates for start, rates in self.tiers if input_tokens > start)]

    def times(self, factor: Decimal) -> "Prices":
        tiers = tuple((start, rates.times(factor)) for start, rates in self.tiers)
        return Prices(self.base.times(factor), tiers, self.per_request_micros)

    def as_served(self, tier: str, region: str, ended_ms: int) -> "Prices | None":
        """None if the response names a service tier or a region whose price is not known."""
        if self.rise and ended_ms >= self.rise[0]:
            return self.rise[1].as_served(tier, region, ended_ms)
        if self.service_tiers is None:
            return self
        # "auto" only echoes that no tier was chosen.
        prices = (dict.fromkeys(("", "auto", *ORDINARY_TIERS), self) | dict(self.service_tiers)).get(tier.lower())
        factor = dict(self.regions).get(region.lower()) if region and self.regions else Decimal(1)
        return prices.times(factor) if prices and factor else None


FREE = Prices(Rates(*[Decimal(0)] * 5))


def text_token_bound(text: str) -> int:
    """A token covers at least a byte, but tokenizers that normalize first can see more bytes than we send."""
    if text.isascii():
        return len(text)
    # In slices, since normalizing a long run of combining marks takes quadratic time.
    slices = [text[start : start + _SLICE_CHARS] for start in range(0, len(text), _SLICE_CHARS)]
    sizes = (sum(len(unicodedata.normalize(form, part).encode()) for part in slices) for form in ("NFC", "NFKC"))
    return max(len(text.encode()), *sizes)


def prompt_token_bound(texts: Sequence[str]) -> int:
    return sum(map(text_token_bound, texts)) + TOKENS_PER_MESSAGE * len(texts) + TOKENS_PER_PROMPT


def counted_token_bound(count: int, counted_bytes: int) -> int | None:
    """A bound on text that the provider has counted. None if the count is too low to be of that text."""
    return math.ceil(count * _COUNT_MARGIN) if count * MOST_BYTES_PER_TOKEN >= counted_bytes > 0 else None


def worst_case_micros(prices: Prices, input_tokens: int, output_tokens: int) -> int:
    """In any region that the account may have chosen. A premium tier is left out, since no request allows one."""
    reachable = prices.reachable(input_tokens)
    input_rate = max(max(rates.input, rates.cached_input, rates.cache_write) for rates in reachable)
    output_rate = max(max(rates.output, rates.reasoning) for rates in reachable)
    factor = max((factor for _, factor in prices.regions), default=1)
    micros = math.ceil((input_tokens * input_rate + output_tokens * output_rate) * factor) + prices.per_request_micros
    return max(micros, worst_case_micros(prices.rise[1], input_tokens, output_tokens)) if prices.rise else micros


def cost_micros(prices: Prices, usage: Usage) -> int:
    rates = prices.reachable(usage.input_tokens)[-1]
    plain_input = usage.input_tokens - usage.cached_input_tokens - usage.cache_write_tokens
    return prices.per_request_micros + math.ceil(
        plain_input * rates.input
        + usage.cached_input_tokens * rates.cached_input
        + usage.cache_write_tokens * rates.cache_write
        + (usage.output_tokens - usage.reasoning_tokens) * rates.output
        + usage.reasoning_tokens * rates.reasoning
    )


def estimate_micros(prices: Prices, prompt_bytes: int, output_bytes: int) -> int:
    """A guess from the text alone. It cannot see hidden reasoning, or output made after we hung up."""
    input_tokens, output_tokens = (math.ceil(n / TYPICAL_BYTES_PER_TOKEN) for n in (prompt_bytes, output_bytes))
    return cost_micros(prices, Usage(input_tokens=input_tokens, output_tokens=output_tokens))
