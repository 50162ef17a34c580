"""Draws a table, once all its rows are known."""

import io
import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from penny.cli.markdown.inline import painted, runs

_RULE = re.compile(r":?-+:?")
_CELL = re.compile(r"\|((?:\\.|`[^`]*`|[^|])*)")
_MIN_COLUMN_WIDTH = 8


def drawn(lines: list[str], columns: int) -> str:
    """Lines that are no table, or too wide to be one, come back as they are."""
    rows = [[cell.strip() for cell in _CELL.findall(line.strip().removesuffix("|"))] for line in lines]
    is_table = len(rows) > 1 and len(rows[0]) == len(rows[1]) > 0 and all(map(_RULE.fullmatch, rows[1]))
    if not is_table or max(map(len, rows)) * _MIN_COLUMN_WIDTH > columns:
        return "\n".join(lines)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title, rule in zip(rows[0], rows[1], strict=True):
        table.add_column(
            _cell(title), justify="right" if rule.endswith("-:") and rule[0] == "-" else "left", overflow="fold"
        )
    for row in rows[2:]:
        table.add_row(*map(_cell, row))
    output = io.StringIO()
    Console(file=output, width=columns, height=25, force_terminal=True, color_system="standard").print(table)
    return output.getvalue().removesuffix("\n")


def _cell(text: str) -> Text:
    return Text.from_ansi("".join(painted(*run) for run in runs(re.sub("<br ?/?>", "\n", text))[0]))
