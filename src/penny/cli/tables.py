"""Aligned columns and bars, without the import time of a rendering library."""

import os
import re
from collections.abc import Collection, Sequence

from penny.cli.output import one_line

_MIN_LAST_CHARS = 20
# Anything but Latin letters, common punctuation, and what Penny draws bars and rules with. Those take a column each.
_UNUSUAL = re.compile("[^ -~\xa0-\xff\u2010-\u2027\u2500-\u259f]")


def print_table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> None:
    """`right` holds the indexes of the columns that align right."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    columns = os.get_terminal_size(1).columns if os.isatty(1) else 0
    for row in cells:
        gaps = [" " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)]
        line = "  ".join(gaps[i] + cell if i in right else cell + gaps[i] for i, cell in enumerate(row)).rstrip()
        # Only a last column of text gives way to a narrow terminal.
        room = max(columns, width(line) - width(row[-1]) + _MIN_LAST_CHARS)
        print(line[: room - 1] + "…" if columns and len(line) > room and len(row) - 1 not in right else line)


def shortened(text: str, chars: int) -> str:
    line = one_line(text[: chars * 8])
    return line if len(line) <= chars else line[: chars - 1] + "…"


def bar(parts: Sequence[tuple[int, str]], whole: int, length: int, empty: str = "") -> str:
    """Each part is an amount and the character that draws it. Any amount above zero shows."""
    drawn = "".join(mark * max(1, round(amount * length / max(whole, 1))) for amount, mark in parts if amount)
    return drawn[:length] + empty * (length - len(drawn))


def width(text: str) -> int:
    if text.isascii() or not _UNUSUAL.search(text):
        return len(text)
    import wcwidth  # It is slow to load.

    return wcwidth.width(text, control_codes="ignore")
