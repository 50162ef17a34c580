"""What a turn can cost at worst, and what it did cost.

Rates are dollars per million tokens, which is also millionths of a dollar per token.
"""

import math
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct

from penny.model.events import Usage

TOKENS_PER_MESSAGE = 16
# Room for a chat template's own text.
TOKENS_PER_PROMPT = 512
TYPICAL_BYTES_PER_TOKEN = 4
_SLICE_CHARS = 256


class Rates(Struct, frozen=True, array_like=True):
    input: Decimal
    cached_input: Decimal
    cache_write: Decimal
    output: Decimal
    reasoning: Decimal


class Prices(Struct, frozen=True, array_like=True):
    base: Rates
    # (input tokens, rates), ascending. A longer prompt is charged wholly at that tier's rates.
    tiers: tuple[tuple[int, Rates], ...] = ()
    per_request_micros: int = 0

    def reachable(self, input_tokens: int) -> list[Rates]:
        return [self.base, *(rates for start, rates in self.tiers if input_tokens > start)]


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


def worst_case_micros(prices: Prices, input_tokens: int, output_tokens: int) -> int:
    reachable = prices.reachable(input_tokens)
    input_rate = max(max(rates.input, rates.cached_input, rates.cache_write) for rates in reachable)
    output_rate = max(max(rates.output, rates.reasoning) for rates in reachable)
    return math.ceil(input_tokens * input_rate + output_tokens * output_rate) + prices.per_request_micros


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
