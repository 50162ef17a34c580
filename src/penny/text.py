"""The names and texts that clients send: their checks, and how a file is written into a question."""

import re

from penny.errors import PennyError, Reason
from penny.limits import MAX_NAME_CHARS, MAX_TEXT_CHARS


def check_name(field: str, name: str, *, required: bool = False) -> None:
    _check_size(field, name, MAX_NAME_CHARS, Reason.INVALID_INPUT)
    if (name or required) and not name.strip():
        raise PennyError(Reason.INVALID_INPUT, f"{field} is blank: give it a value.", field=field)
    if any(char < " " or "\x7f" <= char <= "\x9f" for char in name):
        raise PennyError(Reason.INVALID_INPUT, f"{field} holds a control character: remove it.", field=field)


def check_text(field: str, text: str, *, required: bool = False) -> None:
    _check_size(field, text, MAX_TEXT_CHARS, Reason.INPUT_TOO_LARGE)
    if required and is_blank(text):
        raise PennyError(Reason.INVALID_INPUT, f"{field} is blank: there is nothing to send.", field=field)


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def inlined(name: str, text: str) -> str:
    """The text under its name, in a fence that nothing in it can close. Stored turns depend on this wording."""
    fence = "`" * max((len(run[0]) + 1 for run in re.finditer("`{3,}", text)), default=3)
    body = text.removesuffix("\n")
    return f"{name}:\n{fence}\n{body}\n{fence}"


def _check_size(field: str, value: str, limit: int, reason: Reason) -> None:
    if len(value) > limit:
        raise PennyError(reason, f"{field} has {len(value)} characters; the limit is {limit}.", field=field)
