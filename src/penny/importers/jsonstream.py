"""Reads JSON in bounded memory: one text, or the items of a large array one at a time.

The standard decoder does the parsing: unlike the streaming ones, it bounds nesting and accepts half characters.
"""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from penny.limits import MAX_IMPORT_ITEM_CHARS, MAX_IMPORT_ITEM_VALUES

_READ_CHARS = 2**20
_BETWEEN = re.compile(r"[\s,]*+")
# Every key or value but the first comes after one of these.
_MARKS = "[{,:"
# Up to the next mark or closing bracket outside a string.
_NEXT_MARK = re.compile(r'(?:[^"\[\]{},:]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{},:])', re.DOTALL)


def items(file: TextIO, text: str) -> Iterator[object]:
    """`text` is what was already read, from the first bracket or brace. A lone object is one item."""
    decoder, is_array, count = json.JSONDecoder(), text.startswith("["), 0
    # An item's size includes the gap before it, which is thus bounded too.
    end, is_dense = int(is_array), _is_dense(text)
    while True:
        at = between.end() if (between := _BETWEEN.match(text, end)) else end
        if is_array and text.startswith("]", at):
            return
        if is_dense:
            _count_values(text, at, f"conversation {count + 1}")
        try:
            item, end = decoder.raw_decode(text, at)
        except RecursionError:
            raise ValueError(f"conversation {count + 1} is nested too deeply") from None
        except json.JSONDecodeError:
            pending = len(text) - end
            if pending >= MAX_IMPORT_ITEM_CHARS:
                raise ValueError(
                    f"conversation {count + 1} is not valid JSON, or is past {MAX_IMPORT_ITEM_CHARS} characters"
                ) from None
        else:
            count += 1
            yield item
            del item  # The next may be as large.
            continue
        is_cut_short = is_array or at < len(text)
        # Doubling keeps the time linear, however often a long item is tried.
        text, end = text[end:] + file.read(min(max(_READ_CHARS, pending), MAX_IMPORT_ITEM_CHARS - pending)), 0
        if len(text) == pending:
            if is_cut_short:
                raise ValueError(f"it is cut short or not valid JSON, at conversation {count + 1}")
            return
        is_dense = _is_dense(text)


def check_size(text: str, what: str) -> None:
    """Raises ValueError for JSON that would take too much memory to parse."""
    if len(text) > MAX_IMPORT_ITEM_CHARS:
        raise ValueError(f"{what} is past the limit of {MAX_IMPORT_ITEM_CHARS} characters")
    if _is_dense(text):
        _count_values(text, len(text) - len(text.lstrip()), what)


def _is_dense(text: str) -> bool:
    """A quick upper bound, which spares nearly every text the exact count."""
    return len(text) > MAX_IMPORT_ITEM_VALUES and sum(map(text.count, _MARKS)) > MAX_IMPORT_ITEM_VALUES


def _count_values(text: str, at: int, what: str) -> None:
    depth = values = 0
    while found := _NEXT_MARK.match(text, at):
        mark, at = found[1], found.end()
        depth += (mark in "[{") - (mark in "]}")
        values += mark in _MARKS
        if depth <= 0:
            return
        if values > MAX_IMPORT_ITEM_VALUES:
            raise ValueError(f"{what} is past the limit of {MAX_IMPORT_ITEM_VALUES} JSON keys and values")
