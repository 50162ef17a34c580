"""Writes text that may come from a model or an import, so that it cannot drive a terminal."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Literal, TextIO

if TYPE_CHECKING:
    from penny.errors import Fix
    from penny.v1 import assistant_pb2 as pb

Place = Literal["shell", "chat", "editor"]

# Each control character becomes a visible one. With no state to keep, it cannot matter where deltas are split.
_VISIBLE: dict[int, str] = {code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\t\n"}
_VISIBLE |= dict.fromkeys([*range(0x7F, 0xA0), 0x202D, 0x202E], "\ufffd") | {ord("\r"): ""}


def printable(text: str) -> str:
    return text.translate(_VISIBLE)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def advised(message: str, fix: "Fix | pb.Fix | None", place: Place = "shell", *, request_id: str = "") -> str:
    """The daemon's message, then the command for its fix. An outcome's fix is by default about its own request."""
    if not (fix and fix.action):
        return message
    from penny.cli.advice import add_advice

    return add_advice(message, fix.action, fix.target or request_id, place)


def advised_notices(accepted: "pb.Accepted", place: Place) -> list[str]:
    fixes = iter(accepted.notice_fixes)
    return [advised(notice, next(fixes, None), place) for notice in accepted.notices]


def has_color(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def styled(text: str, code: str, stream: TextIO) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if text and has_color(stream) else text


def say(text: str = "") -> None:
    print(printable(text))


def note(text: str, code: str = "2") -> None:
    """A remark on standard error, dim by default."""
    sys.stdout.flush()
    with contextlib.suppress(OSError):
        print(styled(printable(text), code, sys.stderr), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"penny: {text}", "33")


def complain(text: str) -> None:
    with contextlib.suppress(OSError):
        note(f"penny: {text}", "31")
