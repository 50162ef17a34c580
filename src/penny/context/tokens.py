"""Estimates how many tokens a text takes, for fitting history into a model's window. Holds never rest on this."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

# Each match is about one token in the smallest vocabularies in use: a few letters, a digit, a sign, or an indent.
_ASCII_TOKEN = re.compile(r" ?(?:[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|[!-/:-@\[-`{-~]{1,2})|\n? {2,8}|[\0-\x7f]")
# Other characters go by their bytes past the first: a Cyrillic letter has one, and a Chinese character two.
_PER_EXTRA_BYTE = 0.7
_SLICE_CHARS = 50_000
_PER_MESSAGE, _PER_PROMPT = 6, 64
# A provider's count outside these shares of the estimate is not a count of that prompt.
_BELIEVABLE_SHARES = 0.15, 4.0


class Gauge(NamedTuple):
    """How the provider's count of the previous prompt compared with the estimate of it."""

    share: float = 1.0

    @classmethod
    def of(cls, counted: int, estimated: int) -> "Gauge":
        least, most = _BELIEVABLE_SHARES
        return cls(counted / estimated) if estimated and least <= counted / estimated <= most else cls()

    def tokens(self, sent_before: int, new: int) -> float:
        """New text may be denser than what was counted, so only a higher share applies to it."""
        return sent_before * self.share + new * max(1, self.share)


def estimate_tokens(texts: Sequence[str]) -> tuple[int, int]:
    """For what an earlier prompt held, and for the last answer and the latest turn, which none did."""
    sizes = [_estimate(text) + _PER_MESSAGE for text in texts]
    return sum(sizes[:-2]), sum(sizes[-2:]) + _PER_PROMPT


def _estimate(text: str) -> int:
    # In slices, because other threads cannot run during one match of a long text.
    slices = (text[start : start + _SLICE_CHARS] for start in range(0, len(text), _SLICE_CHARS))
    return sum(
        _ASCII_TOKEN.subn("", part)[1] + math.ceil((len(part.encode()) - len(part)) * _PER_EXTRA_BYTE)
        for part in slices
    )
