"""Aligned columns and bars, without the import time of a rendering library."""

from collections.abc import Collection, Sequence
from unicodedata import combining, east_asian_width

from penny.cli.output import one_line


def print_table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> None:
    """`right` holds the indexes of the columns that align right."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)]
        print("  ".join(gaps[i] + cell if i in right else cell + gaps[i] for i, cell in enumerate(row)).rstrip())


def shortened(text: str, chars: int) -> str:
    line = one_line(text[: chars * 8])
    return line if len(line) <= chars else line[: chars - 1] + "…"


def bar(parts: Sequence[tuple[int, str]], whole: int, length: int, empty: str = "") -> str:
    """Each part is an amount and the character that draws it. Any amount above zero shows."""
    drawn = "".join(mark * max(1, round(amount * length / max(whole, 1))) for amount, mark in parts if amount)
    return drawn[:length] + empty * (length - len(drawn))


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)
