"""Reads the text files that users attach to a turn."""

from pathlib import Path

from penny.errors import PennyError, Reason
from penny.limits import MAX_TEXT_CHARS

MAX_TEXT_BYTES = 4 * MAX_TEXT_CHARS


def read_text_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode_text(file.read(MAX_TEXT_BYTES + 1), str(path), keep_line_endings=False)
    except OSError as error:
        raise PennyError(Reason.INVALID_INPUT, f"cannot read {path}: {error.strerror}.") from None


def decode_text(data: bytes, name: str, *, keep_line_endings: bool) -> str:
    too_large = PennyError(Reason.INPUT_TOO_LARGE, f"{name} is past the limit of {MAX_TEXT_CHARS} characters.")
    if len(data) > MAX_TEXT_BYTES:
        raise too_large
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_text(name, f"is not UTF-8 text (at byte {error.start})") from None
    if not keep_line_endings:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise _not_text(name, "is binary, not UTF-8 text")
    if len(text) > MAX_TEXT_CHARS:
        raise too_large
    return text


def _not_text(name: str, cause: str) -> PennyError:
    return PennyError(Reason.INVALID_INPUT, f"{name} {cause}. If it is text, save it as UTF-8.")
