"""Cuts a message into passages, the unit of recall and search, and rates each for the summary."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_PASSAGE_CHARS = 600
MAX_EXTRACT_CHARS = 360

# Places to cut, best first. Text with none of them, such as a hash, is cut at the limit.
_BREAKS = (
    ("\n\n", "\r\n\r\n"),
    ("\n",),
    (". ", "! ", "? ", "。", "！", "？"),
    ("; ", ", ", "，", "、", "；"),
    (" ", "\t"),
)
_NAME = re.compile(r"[a-zß-ÿа-я,] ([A-ZÀ-ÞА-Я]\w+\b)(?![!,?])")
_NUMBER = re.compile(r"\d[\d.,:/-]*")
_WORD = re.compile(r"\w+")
_COMMITMENT_WORDS = frozenset(
    """prefer prefers preferred favorite favourite always never must allergic remember important decide decided
    decision chose chosen choose agreed settled deadline plan planning named called instead""".split()
)
_DATING_WORDS = frozenset(
    """yesterday tomorrow tonight ago last next recently since week weekend month year years monday tuesday
    wednesday thursday friday saturday sunday""".split()
)
_PERSONAL_WORDS = frozenset("""i my we our""".split())


class Passage(NamedTuple):
    start: int
    length: int
    # How much a summary wants it. Only the order matters.
    salience: int


def split_passages(text: str, *, from_user: bool) -> Iterator[Passage]:
    in_code = False
    for start, end in _spans(text, MAX_PASSAGE_CHARS):
        piece = text[start:end]
        fences = piece.count("```")
        # For the room that it would take: its label, and no more than an extract of it.
        salience = _salience(piece) * (1.2 if from_user else 1) / math.sqrt(60 + min(len(piece), MAX_EXTRACT_CHARS))
        if in_code or fences:
            salience /= 4  # Code is full of names and numbers, but a fragment of it tells little.
        if start:
            salience *= 0.7  # A long message should not crowd out the others.
        yield Passage(start, end - start, round(salience * 120))
        in_code ^= bool(fences % 2)


def best_extract(passage: str) -> tuple[int, int]:
    """The start and end of the part that a summary quotes."""
    return max(_spans(passage, MAX_EXTRACT_CHARS), key=lambda span: _salience(passage[span[0] : span[1]]))


def _spans(text: str, limit: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(text):
        end = len(text) if len(text) - start <= limit else _cut(text, start + limit // 3, start + limit)
        if length := len(text[start:end].rstrip()):
            yield start, start + length
        start = end


def _cut(text: str, earliest: int, latest: int) -> int:
    for marks in _BREAKS:
        cuts = [found + len(mark) for mark in marks if (found := text.rfind(mark, earliest, latest)) >= 0]
        if cuts:
            return max(cuts)
    return latest


def _salience(text: str) -> float:
    words = set(_WORD.findall(text.lower()))
    return (
        min(len(set(_NAME.findall(text))), 3)
        + 1.5 * min(len(_NUMBER.findall(text)), 2)
        + 2.5 * min(len(words & _COMMITMENT_WORDS), 2)
        + 1.5 * min(len(words & _DATING_WORDS), 2)
        + len(words & _PERSONAL_WORDS)
        + min(len(words), 30) / 15
    )
