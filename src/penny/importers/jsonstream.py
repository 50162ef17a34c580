"""Reads the items of a large JSON array one at a time.

The standard decoder does the parsing: unlike the streaming ones, it bounds nesting and accepts half characters.
"""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from penny.limits import MAX_IMPORT_ITEM_CHARS

_READ_CHARS = 2**20
_BETWEEN = re.compile(r"[\s,]*")


def items(file: TextIO, text: str) -> Iterator[object]:
    """`text` is what was already read, from the first bracket or brace. A lone object is one item."""
    decoder, is_array, count = json.JSONDecoder(), text.startswith("["), 0
    at = int(is_array)
    while True:
        at = between.end() if (between := _BETWEEN.match(text, at)) else at
        if is_array and text.startswith("]", at):
            return
        try:
            item, at = decoder.raw_decode(text, at)
        except RecursionError:
            raise ValueError(f"conversation {count + 1} is nested too deeply") from None
        except json.JSONDecodeError:
            pending = len(text) - at
            if pending >= MAX_IMPORT_ITEM_CHARS:
                raise ValueError(
                    f"conversation {count + 1} is not valid JSON, or is past {MAX_IMPORT_ITEM_CHARS} characters"
                ) from None
            # Doubling keeps the time linear, however often a long item is tried.
            if more := file.read(min(max(_READ_CHARS, pending), MAX_IMPORT_ITEM_CHARS - pending)):
                text, at = text[at:] + more, 0
            elif pending or is_array:
                raise ValueError(f"it is cut short or not valid JSON, at conversation {count + 1}") from None
            else:
                return
        else:
            count += 1
            yield item
