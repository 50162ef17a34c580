"""Emphasis and code spans. A mark that is never closed stays in the text."""

import re

BOLD, DIM, ITALIC, STRUCK, CODE = "1", "2", "3", "9", "36"
# How far to wait for a closing mark.
MAX_SPAN_CHARS = 300

Run = tuple[str, str]  # Text, and its SGR codes.

_STYLES = {"*": ITALIC, "**": BOLD, "***": f"{BOLD};{ITALIC}", "~~": STRUCK}
_MARK = re.compile(r"\\[*`~|]|`+|\*+|~+|\\\Z")


def runs(text: str, style: str = "", before: str = " ", *, is_whole: bool = True) -> tuple[list[Run], str]:
    """The styled text, and the rest that must wait for more. `before` is the character ahead of the text."""
    found: list[Run] = []
    done = at = 0
    while opener := _MARK.search(text, at):
        mark, start, at = opener[0], opener.start(), opener.end()
        if mark[0] == "\\" and len(mark) == 2:
            is_path = (text[start - 1] if start else before).isalnum() and mark[1] == "*"  # C:\logs\*.txt
            found += [(text[done:start], style), (mark if is_path else mark[1], style)]
            done = at
            continue
        if at == len(text) and not is_whole and len(mark) < MAX_SPAN_CHARS:
            return [*found, (text[done:start], style)], text[start:]
        is_code = mark[0] == "`"
        if not (is_code or _opens(mark, text[start - 1] if start else before, text[at : at + 1])):
            continue
        closer = _closer(mark, is_code).search(text, at, at + MAX_SPAN_CHARS)
        if closer and (is_whole or closer.end() < len(text)):
            inner, both = text[at : closer.start()], f"{style};{CODE if is_code else _STYLES[mark]}".lstrip(";")
            found += [(text[done:start], style), *([(inner, both)] if is_code else runs(inner, both)[0])]
            done = at = closer.end()
        elif not is_whole and len(text) <= at + MAX_SPAN_CHARS:
            return [*found, (text[done:start], style)], text[start:]
    return [*found, (text[done:], style)], ""


def painted(text: str, style: str) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if text and style else text


def _opens(mark: str, before: str, after: str) -> bool:
    """Stricter than CommonMark, so that 2*3*4 and a**b keep their operators."""
    is_inside_word = before.isascii() and (before.isalnum() or before in ")]/.")
    return mark in _STYLES and bool(after.strip()) and (mark != "*" or after not in ".,/") and not is_inside_word


def _closer(mark: str, is_code: bool) -> re.Pattern[str]:
    if is_code:
        return re.compile(f"(?<!`){mark}(?!`)")
    return re.compile(rf"(?<![\s(\\{mark[0]}]){re.escape(mark)}(?![{'A-Za-z0-9' * (mark == '*')}{mark[0]}])")
