"""Tells what kind each line is, and renders it as far as it has come."""

import re
from typing import TYPE_CHECKING

from penny.cli.markdown.inline import BOLD, DIM, runs
from penny.cli.markdown.wrapping import Rows
from penny.cli.tables import width

if TYPE_CHECKING:
    from penny.cli.markdown.code import Highlighter

_MAX_HELD_CHARS = 2000
_MAX_TABLE_ROWS = 200

_FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?!.*`)|~{3,})\s*(\S*)")
_INDENTED = re.compile(r"(?: {4,}|\t)[^-*+\d\s]")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
# These lines can only be told, or drawn, once they are whole.
_UNDECIDED = re.compile(r"\s*\||[\s>*+\-\d.)]*(?:```|~~~)|[\s#>*+\-_`~\d.)]*\Z")
_LEAD = re.compile(r"(#{1,6} +)|((?: *> ?)*)( *)(?:([-*+]) +|(\d{1,9}[.)] +))?")


class Renderer:
    """Takes text with no control characters but tabs and line feeds, and returns what to write."""

    def __init__(self) -> None:
        self._rows = Rows()
        self._held = ""
        # The style of the prose line that has begun; None between lines.
        self._style: str | None = None
        self._before = " "
        self._fence = ""
        self._is_quoted_fence = False
        self._in_list = False
        self._highlighter: Highlighter | None = None
        self._table: list[str] = []
        self._preview = ""

    def feed(self, text: str, columns: int) -> str:
        self._rows.columns, column = columns, self._rows.column
        *lines, rest = text.split("\n")
        for line in lines:
            self._held += line
            self._end_line()
        self._held += rest
        self._advance()
        return self._replace_preview(column, self._rows.take(), self._next_preview())

    def close(self) -> str:
        column = self._rows.column
        if self._held or self._style is not None or column:
            self._end_line()
        self._end_table()
        return self._replace_preview(column, self._rows.take(), "")

    def _advance(self) -> None:
        is_overdue = len(self._held) > _MAX_HELD_CHARS
        if self._fence or self._is_indented_code():
            if is_overdue:
                self._rows.put(self._held)
                self._held = ""
        elif self._style is not None or is_overdue or not _UNDECIDED.match(self._held):
            self._prose(is_whole=False)

    def _end_line(self) -> None:
        line = self._held
        if self._fence:
            self._code(line)
        elif self._style is not None:
            self._prose(is_whole=True)
        elif line.lstrip().startswith("|") and len(self._table) < _MAX_TABLE_ROWS:
            self._table.append(line)
            self._held = ""
            return
        else:
            self._end_table()
            self._block(line)
        self._rows.end_line()
        self._held, self._style, self._before = "", None, " "

    def _block(self, line: str) -> None:
        if self._rows.column or self._is_indented_code():
            self._rows.put(line)
        elif fence := _FENCE.match(line):
            from penny.cli.markdown.code import Highlighter

            self._fence, self._highlighter = fence[1], Highlighter(fence[2]) if fence[2] else None
            self._is_quoted_fence = line.lstrip().startswith(">")
            self._rows.put(line, DIM)
        elif _RULE.fullmatch(line):
            self._rows.put("─" * min(self._rows.columns, 40), DIM)
        else:
            self._prose(is_whole=True)

    def _is_indented_code(self) -> bool:
        return self._style is None and not self._in_list and bool(_INDENTED.match(self._held))

    def _code(self, line: str) -> None:
        mark = line.strip(" \t>" if self._is_quoted_fence else None)
        if mark.startswith(self._fence) and not mark.strip(self._fence[0]) and not self._rows.column:
            self._fence = ""
            self._rows.put(line, DIM)
        else:
            for run in self._highlighter.runs(line) if self._highlighter else [(line, "")]:
                self._rows.put(*run)

    def _prose(self, *, is_whole: bool) -> None:
        if self._style is None:
            self._end_table()
            self._style = self._begin_prose()
        styled, rest = runs(self._held, self._style, self._before, is_whole=is_whole)
        self._before = self._held[: len(self._held) - len(rest)][-1:] or self._before
        self._held = rest
        self._rows.flow(styled)

    def _begin_prose(self) -> str:
        lead = _LEAD.match(self._held)
        assert lead, "every part of the pattern is optional"
        heading, quotes, indent, bullet, number = lead.groups("")
        if self._held.strip():
            self._in_list = bool(bullet or number or (self._in_list and self._held[0].isspace()))
        self._held = self._held[lead.end() :]
        bars, marker = "│ " * quotes.count(">"), "• " if bullet else number
        self._rows.begin(bars + indent + marker, bars + indent + " " * len(marker), DIM if bars else "")
        return (f"{BOLD};4" if len(heading.strip()) <= 2 else BOLD) if heading else ""

    def _end_table(self) -> None:
        if self._table:
            from penny.cli.markdown.table import drawn

            self._rows.put(drawn(self._table, self._rows.columns))
            self._rows.end_line()
            self._table = []

    def _next_preview(self) -> str:
        """As much of the undecided text as fits on the cursor's row."""
        room = self._rows.columns - self._rows.column - 1
        text = self._rows.waiting + (self._held or "".join(self._table[-1:]))
        text = text[: max(room, 0)].replace("\t", " ")
        while text and width(text) > room:
            text = text[:-1]
        return text

    def _replace_preview(self, column: int, final: str, preview: str) -> str:
        shown, self._preview, output = self._preview, preview, final + preview
        return output[len(shown) :] if output.startswith(shown) else f"\x1b[{column + 1}G\x1b[K{output}"
