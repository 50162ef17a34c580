"""Emphasis, links and code spans within one line."""

import re

BOLD, DIM, ITALIC, UNDERLINED, STRUCK, CODE = "1", "2", "3", "4", "9", "36"
CJK = "\u2e80-\ua4cf\uac00-\ud7af\uff00-\uffef"
# How far to wait for a closing mark, and how far back to look for signs of code.
_MAX_SPAN_CHARS = 300

Run = tuple[str, str]  # Text, and its SGR codes.

_STYLES = {"*": ITALIC, "_": ITALIC, "**": BOLD, "__": BOLD, "***": f"{BOLD};{ITALIC}", "~~": STRUCK}
_MARK = re.compile(r"\\.?|`+|\*+|_+|~+|\[")
_TICKS = re.compile("`+")
_LINK = re.compile(r"\[([^\[\]]+)\]\(((?:https?://|mailto:)(?:[^\s()]|\([^\s()]*\))+)\)")
_LINK_SO_FAR = re.compile(r"\[[^\[\]]*(?:\](?:\(\S*)?)?\Z")
_SENTENCE = re.compile(r"(?![A-Z]{2,} )[A-Z][\w'’]*(?:[ ,:.!?]|\Z)|[^\x00-\x7f]|`")
_OPEN_QUOTE = re.compile(r"""[\s(=]['"][^'"]*\Z""")
# An operator, an option, a path, or a command that is often given a glob.
_SIGN_OF_CODE = re.compile(
    r"[=|\\$^{}<>]|&&|(?<!\S)(?:--?[A-Za-z]|[.~]*/\w|(?:ls|rm|cp|mv|du|scp|cat|tar|git|sed|awk|grep|echo|sudo)\s)"
)
_CJK_CHARACTER = re.compile(f"[{CJK}]")
# The closing mark is never one that is escaped or inside a code span.
_INNER = r"((?>(`++).*?(?<!`)\2(?!`)|\\.|[^`\\])+?)"
_CLOSERS = {
    mark: re.compile(rf"{_INNER}{f'(?<![{mark}])' * (len(mark) == 1)}{re.escape(mark)}(?![{mark[0]}])")
    for mark in _STYLES
}
_AFTER_EMPHASIS = re.compile(r"\Z|[\s,;:!?)—–…”’]|\.(?![\w*])")


class Inline:
    """Styles one line. The result does not depend on where the line is split between calls."""

    def __init__(self, style: str = "", *, is_prose: bool = False) -> None:
        self._style = style
        self._is_prose = is_prose
        # The backticks that opened the code span we are in.
        self._ticks = ""
        # The start and the end of the line so far, with a backtick in place of each code span.
        self._head = self._tail = ""

    def runs(self, text: str, *, is_whole: bool = True) -> tuple[list[Run], str]:
        """The styled text, and the rest, which must be given again with what follows it."""
        found: list[Run] = []
        at = 0
        while mark := (_TICKS if self._ticks else _MARK).search(text, at):
            found.append(self._plain(text[at : mark.start()]))
            # Two characters more tell whether a span at the very limit is closed.
            ahead = text[mark.start() : mark.start() + _MAX_SPAN_CHARS + 2]
            is_final = is_whole or len(ahead) == _MAX_SPAN_CHARS + 2
            step = self._step(mark[0][:_MAX_SPAN_CHARS], ahead, is_final)
            if step is None:
                return found, text[mark.start() :]
            found += step[0]
            at = mark.start() + step[1]
        return [*found, self._plain(text[at:])], ""

    def _step(self, mark: str, ahead: str, is_final: bool) -> tuple[list[Run], int] | None:
        """The runs for the start of `ahead`, and how much of it they stand for. None if it is too soon to tell."""
        if mark == ahead and not is_final:
            return None
        if mark[0] == "`":
            return [self._backticks(mark)], len(mark)
        if self._may_open(mark, ahead[len(mark) : len(mark) + 1]):
            span = _LINK.match(ahead) if mark == "[" else _CLOSERS[mark].match(ahead, len(mark))
            if span and span.end() <= _MAX_SPAN_CHARS and (is_final or span.end() + 2 <= len(ahead)):
                if styled := self._link(span) if mark == "[" else self._emphasis(mark, span[1], ahead[span.end() :]):
                    self._remember(span[1] + mark[-1].replace("[", ")"))
                    return styled, span.end()
            elif not is_final and (span or mark != "[" or _LINK_SO_FAR.match(ahead)):
                return None
        return [self._plain(mark)], len(mark)

    def _plain(self, text: str) -> Run:
        if self._ticks:
            return text, self._with(CODE)
        self._remember(text)
        return text, self._style

    def _backticks(self, mark: str) -> Run:
        if self._ticks and mark != self._ticks:
            return self._plain(mark)
        if self._ticks:
            self._remember("`")
        self._ticks = "" if self._ticks else mark
        return mark, DIM

    def _may_open(self, mark: str, after: str) -> bool:
        """Stricter than CommonMark, so that 2*3*4, Q^*(s), a[i](x) and **/*.py keep every character."""
        before = self._tail[-1:] or " "
        is_apart = before.isspace() or before in "(—–“‘"
        if mark in ("*", "_", "__"):
            return is_apart and (after.isalpha() or after in ('"', "“"))
        is_opener = mark == "[" or (mark in _STYLES and not after.isspace() and after not in "/,)")
        return is_opener and (is_apart or bool(_CJK_CHARACTER.match(before))) and not self._is_in_command()

    def _is_in_command(self) -> bool:
        """A sentence may well have a quotation or a price in it, so it takes both signs."""
        signs = (sign.search(self._tail) for sign in (_OPEN_QUOTE, _SIGN_OF_CODE))
        return all(signs) if self._is_in_sentence() else any(signs)

    def _is_in_sentence(self) -> bool:
        return self._is_prose or bool(_SENTENCE.match(self._head))

    def _link(self, span: re.Match[str]) -> list[Run]:
        """The address is always shown, as text, so a label cannot disguise it."""
        label, address = span.groups()
        self._is_prose = True
        if label == address:
            return [(address, self._with(UNDERLINED))]
        return [*Inline(self._with(UNDERLINED), is_prose=True).runs(label)[0], (f" ({address})", DIM)]

    def _emphasis(self, mark: str, inner: str, after: str) -> list[Run]:
        """Nothing, if the marks are not emphasis."""
        is_closed = _AFTER_EMPHASIS.match(after) or (mark not in ("*", "_", "__") and _CJK_CHARACTER.match(after))
        if not is_closed or inner[-1].isspace() or inner[-1] in "/(^" or (mark == "__" and " " not in inner):
            return []
        style = self._with(_STYLES[mark])
        if mark in ("*", "_", "__"):
            if _SIGN_OF_CODE.search(self._tail + inner):
                return []
            # Alone on a line, *cache* may be a glob. After an unknown word, it may be a command's argument.
            starts_prose = not self._head and (after or mark != "*" or _SENTENCE.match(inner))
            if not (starts_prose or self._is_in_sentence()):
                return [(f"{mark}{inner}{mark}", style)]
        self._is_prose = True
        return Inline(style, is_prose=True).runs(inner)[0]

    def _remember(self, text: str) -> None:
        self._head += text[: _MAX_SPAN_CHARS - len(self._head)]
        self._tail = (self._tail + text)[-_MAX_SPAN_CHARS:]

    def _with(self, style: str) -> str:
        return f"{self._style};{style}".lstrip(";")


def is_sentence(text: str) -> bool:
    """Whether the text is prose with no command or formula in it. A code span of one word does not count."""
    rest = re.sub(r"`[^`\s]+`", "Word", text)
    return bool(_SENTENCE.match(rest)) and "`" not in rest and not _SIGN_OF_CODE.search(rest)


def painted(text: str, style: str) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if text and style else text
