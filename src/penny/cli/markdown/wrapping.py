"""Lays styled text out in rows, breaking between words."""

import re

from penny.cli.markdown.inline import Run, painted
from penny.cli.tables import width

# Spaces, one character of a script that breaks anywhere, or part of a word.
_PIECE = re.compile("( +)|([\u2e80-\ua4cf\uff00-\uffef])|[^ \u2e80-\ua4cf\uff00-\uffef]+")
_MAX_WORD_CHARS = 400


class Rows:
    def __init__(self) -> None:
        self.columns = 80
        self.column = 0
        self._output: list[str] = []
        self._margin: Run = ("", "")
        self._gap = ""
        self._word: list[Run] = []

    @property
    def waiting(self) -> str:
        """The word that may not have ended yet."""
        return self._gap + "".join(text for text, _ in self._word)

    def take(self) -> str:
        output, self._output = "".join(self._output), []
        return output

    def put(self, text: str, style: str = "") -> None:
        """As it is. The terminal wraps it if it must, which keeps it one line when copied."""
        self._output.append(painted(text, style))
        self.column += width(text)

    def begin(self, lead: str, margin: str, style: str) -> None:
        """`margin` takes the place of `lead` in the rows after the first."""
        self.put(lead, style)
        self._margin = (margin, style) if width(margin) < self.columns // 2 else ("", "")

    def flow(self, runs: list[Run]) -> None:
        for text, style in runs:
            for piece in _PIECE.finditer(text.replace("\t", "    ")):
                if piece[1] or piece[2] or len(self._word) > _MAX_WORD_CHARS:
                    self._place_word()
                if piece[1]:
                    self._gap = (self._gap + piece[1])[: self.columns]
                else:
                    self._word.append((piece[0], style))

    def end_line(self) -> None:
        self._place_word()
        self._output.append("\n")
        self.column, self._margin, self._gap = 0, ("", ""), ""

    def _place_word(self) -> None:
        if not self._word:
            return
        if (
            self.column + width(self.waiting) > self.columns
            and self.column > width(self._margin[0])
            and self._may_break()
        ):
            self._output.append("\n")
            self.column = 0
            self.put(*self._margin)
        else:
            self.put(self._gap)
        for run in self._word:
            self.put(*run)
        self._gap, self._word = "", []

    def _may_break(self) -> bool:
        return bool(self._gap) or not self._word[0][0].isascii()
