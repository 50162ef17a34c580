"""Highlights code a line at a time, in the terminal's own colours."""

from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, is_token_subtype
from pygments.util import ClassNotFound

from penny.cli.markdown.inline import Run

# A string or comment that is still open is lexed again with each line, up to this size.
_MAX_CONTEXT_CHARS = 1500
_COLOURS = (
    (Token.Comment, "2;3"),
    (Token.Literal.String, "32"),
    (Token.Literal.Number, "36"),
    (Token.Keyword, "35"),
    (Token.Operator.Word, "35"),
    (Token.Name.Function, "34"),
    (Token.Name.Class, "34;1"),
    (Token.Name.Tag, "34"),
    (Token.Name.Builtin, "36"),
    (Token.Name.Decorator, "33"),
    (Token.Name.Variable, "33"),
    (Token.Generic.Inserted, "32"),
    (Token.Generic.Deleted, "31"),
    (Token.Generic.Subheading, "36"),
)


class Highlighter:
    def __init__(self, language: str) -> None:
        self._context = ""
        self._lexer: Lexer | None
        try:
            self._lexer = get_lexer_by_name(language, stripnl=False)
        except ClassNotFound:
            self._lexer = None

    def runs(self, line: str) -> list[Run]:
        if self._lexer is None or len(line) > _MAX_CONTEXT_CHARS:
            return [(line, "")]
        source, skip = f"{self._context}{line}\n", len(self._context)
        found, at, is_open = [], 0, False
        tokens: Any = self._lexer.get_tokens(source)
        for kind, text in tokens:
            if own := text[max(0, skip - at) :].removesuffix("\n"):
                found.append((own, _colour(kind)))
            at += len(text)
            is_open = any(is_token_subtype(kind, family) for family in (Token.Literal.String, Token.Comment.Multiline))
        self._context = source if is_open and len(source) < _MAX_CONTEXT_CHARS else ""
        return found if "".join(text for text, _ in found) == line else [(line, "")]


def _colour(kind: Any) -> str:
    return next((colour for family, colour in _COLOURS if is_token_subtype(kind, family)), "")
