"""Tells what kind each line is, and renders it as far as it has come."""

import re
from typing import TYPE_CHECKING

from penny.cli.markdown.inline import BOLD, CODE, DIM, UNDERLINED, Inline, painted
from penny.cli.tables import width

if TYPE_CHECKING:
    from penny.cli.markdown.code import Highlighter

# A longer line is never a fence, a rule or a row, so it need not be held until it ends.
_MAX_HELD_CHARS = 2000
_MAX_TABLE_ROWS = 200
# A table's first bar comes within this many characters of the start of its first line.
_FIRST_CELL_CHARS = 40

_FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)]) +)?(`{3,}+(?!.*`)|~{3,})\s*(\S*)")
_MATHS = re.compile(r"\s*(?:\$\$(?!.*\$\$)|\\\[(?!.*\\\])|\\begin\{(?!.*\\end\{))")
_MATHS_END = re.compile(r"\$\$|\\\]|\\end\{|\A\s*\Z")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_TABLE_RULE = re.compile(r"[\s|:-]*")
# These lines can only be told, or drawn, once they are whole.
_UNDECIDED = re.compile(r"[\s>*+\-\d.)]*(?:```|~~~)|\s*(?:\$\$|\\)|[\s#>*+\-_`~\d.)$]*\Z")
_LEAD = re.compile(r"(#{1,6} +)(?=[^a-z ])|((?: *>)* *)((?:[-*+]|\d{1,9}[.)]) +)?")
# Terminals disagree about the width of emoji and joiners, so these could not be erased exactly.
_ERASABLE = re.compile("[^\t\u200b-\u200f\u2300-\u2bff\ufe00-\ufe0f\U0001f000-\U0010ffff]*")


class Renderer:
    """Takes text with no control characters but tabs and line feeds, and returns what to write."""

    def __init__(self) -> None:
        self._columns = 80
        self._output: list[str] = []
        self._preview = ""
        # Of the current line: the width written, the text not yet written, and how it goes on once it has begun.
        self._column = 0
        self._held = ""
        self._inline: Inline | None = None
        self._is_verbatim = False
        # Of the block that the line is in.
        self._fence: re.Match[str] | None = None
        self._highlighter: Highlighter | None = None
        self._in_maths = False
        self._list_indent = 0
        self._table: list[str] = []

    def feed(self, text: str, columns: int) -> str:
        self._columns = columns
        *lines, rest = text.split("\n")
        for line in lines:
            self._held += line
            self._end_line()
        self._held += rest
        self._advance()
        return self._take(self._next_preview())

    def close(self) -> str:
        if self._held or self._has_begun():
            self._end_line()
        self._end_table()
        return self._take("")

    def _has_begun(self) -> bool:
        return self._is_verbatim or self._inline is not None

    def _advance(self) -> None:
        if self._table and len(self._held) <= _MAX_HELD_CHARS and self._may_continue_table(self._held):
            return
        self._end_table()
        if self._has_begun() or len(self._held) > _MAX_HELD_CHARS or not self._must_wait():
            self._held = self._write(self._held, is_whole=False)

    def _must_wait(self) -> bool:
        if self._fence or self._in_maths or len(self._held) < _FIRST_CELL_CHARS:
            return True
        return self._may_start_table(self._held) or bool(_UNDECIDED.match(self._held))

    def _end_line(self) -> None:
        line, self._held = self._held, ""
        may_be_row = "|" in line and len(line) <= _MAX_HELD_CHARS and not self._has_begun()
        if may_be_row and self._table and self._may_continue_table(line) and not _FENCE.match(line):
            self._table.append(line)
            return
        self._end_table()
        if may_be_row and self._may_start_table(line):
            self._table.append(line)
        else:
            self._whole_line(line)

    def _whole_line(self, line: str) -> None:
        if self._has_begun() or len(line) > _MAX_HELD_CHARS:
            self._write(line, is_whole=True)
        elif self._fence:
            self._code(line, self._fence)
        elif self._in_maths or _MATHS.match(line):
            self._in_maths = not (self._in_maths and _MATHS_END.search(line))
            self._put(line)
        elif not self._is_indented_code(line) and (fence := _FENCE.match(line)):
            from penny.cli.markdown.code import Highlighter

            self._fence, self._highlighter = fence, Highlighter(fence[2]) if fence[2] else None
            self._put(line, DIM)
        elif _RULE.fullmatch(line):
            self._put(line, DIM)
        else:
            self._write(line, is_whole=True)
        self._output.append("\n")
        self._column, self._inline, self._is_verbatim = 0, None, False

    def _code(self, line: str, fence: re.Match[str]) -> None:
        mark = line.lstrip(" \t>" if ">" in fence.string[: fence.start(1)] else None)
        # A fence that is indented further, as in a docstring, is part of the code.
        is_level = len(line) - len(mark) < fence.start(1) + 4
        if is_level and mark.startswith(fence[1]) and not mark.rstrip().strip(fence[1][0]):
            self._fence = None
            self._put(line, DIM)
        else:
            for run in self._highlighter.runs(line) if self._highlighter else [(line, "")]:
                self._put(*run)

    def _is_indented_code(self, line: str) -> bool:
        return line[:_MAX_HELD_CHARS].expandtabs(4).startswith(" " * (self._list_indent + 4))

    def _write(self, text: str, *, is_whole: bool) -> str:
        """Writes more of the current line, and returns what must wait."""
        if not self._has_begun():
            text = self._begin(text)
        runs, rest = self._inline.runs(text, is_whole=is_whole) if self._inline else ([(text, "")], "")
        for run in runs:
            self._put(*run)
        return rest

    def _begin(self, line: str) -> str:
        """Writes the marks that start the line, and returns the rest."""
        if self._fence or self._in_maths or self._is_indented_code(line):
            self._is_verbatim = True
            return line
        lead = _LEAD.match(line, 0, _MAX_HELD_CHARS)
        assert lead, "every part of the second branch is optional"
        heading, margin, marker = lead.groups("")
        if marker:
            self._list_indent = lead.end()
        elif line[:_MAX_HELD_CHARS].strip():
            self._list_indent = min(self._list_indent, len(line) - len(line.lstrip()))
        level = len(heading.strip())
        # One # also starts a comment, which would become a command without it.
        self._put(heading if level == 1 else margin, DIM)
        self._put(marker, CODE)
        self._inline = Inline("" if not level else BOLD if level > 2 else f"{BOLD};{UNDERLINED}")
        return line[lead.end() :]

    def _may_start_table(self, line: str) -> bool:
        if self._fence or self._in_maths or "|" not in line[:_FIRST_CELL_CHARS] or self._is_indented_code(line):
            return False
        return not (_FENCE.match(line) or _MATHS.match(line) or re.match(r"\s*(?:>|[-*+] |\d+[.)] |##)", line))

    def _may_continue_table(self, line: str) -> bool:
        return bool(_TABLE_RULE.fullmatch(line)) if len(self._table) == 1 else len(self._table) < _MAX_TABLE_ROWS

    def _end_table(self) -> None:
        lines, self._table = self._table, []
        if len(lines) > 1:
            from penny.cli.markdown.table import drawn

            if table := drawn(lines, self._columns):
                self._output.append(f"{table}\n")
                return
        for line in lines:
            self._whole_line(line)

    def _put(self, text: str, style: str = "") -> None:
        if text:
            self._output.append(painted(text, style))
            self._column += width(text) + 7 * text.count("\t")

    def _next_preview(self) -> str:
        """As much of the held text as fits on a line's first row. Erasing on a later row could split it when copied."""
        room = self._columns - self._column - 2
        erasable = _ERASABLE.match(self._held or "".join(self._table[-1:]), 0, max(room, 0))
        text = erasable[0] if erasable else ""
        while text and (excess := width(text) - room) > 0:
            text = text[: -((excess + 1) // 2)]
        return text if width(text) else ""

    def _take(self, preview: str) -> str:
        """What has been written since the last call, in place of the last preview."""
        shown, output = self._preview, "".join(self._output) + preview
        self._preview, self._output = preview, []
        return output[len(shown) :] if output.startswith(shown) else f"\x1b[{width(shown)}D\x1b[K{output}"
