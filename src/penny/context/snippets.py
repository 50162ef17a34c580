"""Cuts the line that a search result shows."""

import re
import unicodedata
from collections.abc import Sequence

SNIPPET_CHARS = 160
_LEAD_CHARS = 50
_WORD = re.compile(r"\w+")


def snippet(passage: str, terms: Sequence[str]) -> tuple[str, list[str]]:
    """The line, and its words that match. The index has no positions, so they are found again by their stems."""
    line = " ".join(passage.split())
    stems = tuple(_stem(_folded(part)) for term in terms for part in _WORD.findall(term))
    found = [(word.start(), word[0]) for word in _WORD.finditer(line) if _folded(word[0]).startswith(stems)]
    found = found or sorted((line.index(term), term) for term in terms if term in line)
    start = max(0, min(found[0][0] - _LEAD_CHARS, len(line) - SNIPPET_CHARS)) if found else 0
    if start:
        start = line.find(" ", start, found[0][0]) + 1 or start
    end = start + SNIPPET_CHARS
    shown = "…" * bool(start) + line[start:end] + "…" * (end < len(line))
    return shown, list(dict.fromkeys(word for at, word in found if start <= at < end))


def _folded(word: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKD", word.lower()) if not unicodedata.combining(char))


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|ies|es|s|e|y)$", "", word)
