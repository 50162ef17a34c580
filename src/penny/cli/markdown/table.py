"""Draws a table, once all its rows are known."""

import io
import re

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from penny.cli.markdown.inline import CJK, Inline, is_sentence, painted

_RULE = re.compile(r":?-+:?")
_CELL = re.compile(r"\|((?:\\.|`[^`]*`|[^|])*)")
_CODE_OR_BREAK = re.compile(r"(`+).*?\1|(?<=\S)\s*<br ?/?>\s*(?=\S)")
_WORD = re.compile(rf"[{CJK}]|[^ {CJK}]+")
_GAP_COLUMNS = 3


def drawn(lines: list[str], columns: int) -> str | None:
    """None if the lines are no table, or if drawing it would split a word or a command between rows."""
    rows = [_cells(line) for line in lines]
    if len(rows) < 2 or not rows[1] or not all(map(_RULE.fullmatch, rows[1])):
        return None
    rules = rows.pop(1)
    # A surplus cell means that one of the bars is text. Rich would replace a tab or a line separator.
    if len(rows[0]) != len(rules) or max(map(len, rows)) > len(rules) or re.search("[\t\u2028\u2029]", "".join(lines)):
        return None
    cells = [[_styled(cell) for cell in row + [""] * (len(rules) - len(row))] for row in rows]
    widths = _widths(cells, columns - _GAP_COLUMNS * (len(rules) - 1))
    if widths is None:
        return None
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title, rule, width in zip(cells[0], rules, widths, strict=True):
        is_right = rule.endswith("-:") and rule[0] == "-"
        table.add_column(title, justify="right" if is_right else "left", overflow="fold", width=width)
    for row in cells[1:]:
        table.add_row(*row)
    output = io.StringIO()
    Console(file=output, width=columns, height=25, force_terminal=True, color_system="standard").print(table)
    return output.getvalue().removesuffix("\n")


def _cells(line: str) -> list[str]:
    inside = re.sub(r"(?<!\\)\|\Z", "", line.strip().removeprefix("|"))
    return [cell.strip() for cell in _CELL.findall(f"|{inside}")]


def _styled(cell: str) -> Text:
    # Beside other tags, <br> is HTML that the cell quotes.
    broken = _CODE_OR_BREAK.sub(lambda found: found[0] if found[1] else "\n", cell)
    lines = broken.split("\n") if "<" not in re.sub("`.*?`", "", broken) else [cell]
    return Text("\n").join(Text.from_ansi("".join(painted(*run) for run in Inline().runs(line)[0])) for line in lines)


def _widths(cells: list[list[Text]], room: int) -> list[int] | None:
    """Each column gets what it cannot do without. The narrowest that want more then share the rest."""
    columns = [[line for cell in column for line in cell.plain.split("\n")] for column in zip(*cells, strict=True)]
    wanted = [max(map(cell_len, column)) for column in columns]
    widths = [max(1, *map(_least_width, column)) for column in columns]
    if sum(widths) > room:
        return None
    for _ in range(room - sum(widths)):
        if short := [index for index, width in enumerate(widths) if width < wanted[index]]:
            widths[min(short, key=widths.__getitem__)] += 1
    return widths


def _least_width(line: str) -> int:
    return max(map(cell_len, _WORD.findall(line))) if is_sentence(line) else cell_len(line)
