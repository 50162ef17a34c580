"""Cuts the line that a search result shows.

The index keeps no text for FTS5 to highlight, so the passage is indexed again, alone and in memory.
"""

import re
import sqlite3
import threading
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate

from penny.context.terms import is_lone_character
from penny.store.history import match_expression

SNIPPET_CHARS = 160
_LEAD_CHARS = 50
# It is white space, so no line has one of its own.
_MARK = "\n"
# With the accents, voicing marks and jamo that NFKC would join to it.
_CHARACTER = re.compile(".[\u0300-\u036f\u1160-\u11ff\u3099\u309a\uff9e\uff9f]*")

_lock = threading.Lock()


def snippet(passage: str, terms: Sequence[str]) -> tuple[str, list[str]]:
    """The line, and its words that match."""
    line = " ".join(passage.split())
    # A title is also found by the start of a word.
    found = _matches(line, terms) or sorted(
        match.span() for term in terms for match in re.finditer(re.escape(term), line, re.IGNORECASE)
    )
    start = max(0, min(found[0][0] - _LEAD_CHARS, len(line) - SNIPPET_CHARS)) if found else 0
    if start:
        start = line.find(" ", start, found[0][0]) + 1 or start
    end = start + SNIPPET_CHARS
    shown = "…" * bool(start) + line[start:end] + "…" * (end < len(line))
    return shown, list(dict.fromkeys(line[first:last] for first, last in found if start <= first < end))


def _matches(line: str, terms: Sequence[str]) -> list[tuple[int, int]]:
    """Where each starts and ends in the line."""
    if not terms:
        return []
    characters = _CHARACTER.findall(line)
    spellings = list(map(_spelling, characters))
    query = " OR ".join(match_expression("".join(map(_spelling, _CHARACTER.findall(term)))) for term in terms)
    marks = list(accumulate(map(len, _highlighted("".join(spellings), query).split(_MARK)[:-1])))
    in_line, in_spelling = ([0, *accumulate(map(len, pieces))] for pieces in (characters, spellings))
    return [
        (in_line[bisect_right(in_spelling, first) - 1], in_line[bisect_left(in_spelling, last)])
        for first, last in zip(marks[::2], marks[1::2], strict=True)
    ]


@lru_cache(maxsize=4096)
def _spelling(character: str) -> str:
    """What the tokenizer is given. In a script with no spaces, each character is a word and a term is a phrase."""
    normal = unicodedata.normalize("NFKC", character).replace("\0", " ")  # highlight() stops at a NUL character.
    return "".join(f" {each} " if is_lone_character(each) else each for each in normal)


def _highlighted(text: str, query: str) -> str:
    with _lock:
        db = _scratch()
        try:
            db.execute("INSERT INTO passage VALUES (?)", (text,))
            row = db.execute("SELECT highlight(passage, 0, ?, ?) FROM passage(?)", (_MARK, _MARK, query)).fetchone()
        finally:
            db.rollback()
    return row[0] if row else text


@cache
def _scratch() -> sqlite3.Connection:
    """Its tokenizer must be that of the `words` table."""
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.execute("CREATE VIRTUAL TABLE passage USING fts5(text, tokenize = 'porter unicode61 remove_diacritics 2')")
    return db
