"""Questions to the person at the terminal. They go to standard error, and piped answers work too."""

import getpass
import os
import select
import sys
import termios
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from penny.cli.output import note, one_line, warn
from penny.cli.parsing import usage_error
from penny.errors import PennyError, Reason

_LISTED = 40
_TYPING_PAUSE_S = 0.2
_T = TypeVar("_T")


class InputEnded(PennyError):
    def __init__(self) -> None:
        super().__init__(
            Reason.INVALID_INPUT, "the input ended before the question was answered, and nothing was changed."
        )


def ask(question: str, default: str = "") -> str:
    while True:
        print(one_line(f"{question} [{default}]:" if default else f"{question}:"), end=" ", file=sys.stderr, flush=True)
        if answer := _line() or default:
            return answer


def ask_for(question: str, convert: Callable[[str], _T], default: str = "") -> _T:
    while True:
        try:
            return convert(ask(question, default))
        except ValueError as error:
            warn(f"{error}.")


def ask_secret(question: str) -> str:
    try:
        return getpass.getpass(f"{question} (hidden): ").strip() if sys.stdin.isatty() else _line()
    except EOFError:
        raise InputEnded from None


def confirm(question: str, default: bool) -> bool:
    return ask(f"{question} (y/n)", "y" if default else "n").lower() in ("y", "yes")


def can_confirm() -> bool:
    """Whether a person would both see a question and answer it."""
    return os.isatty(0) and os.isatty(2)


def can_read_key() -> bool:
    """Whatever standard input is. A job in the background would be suspended for reading the terminal."""
    try:
        return os.tcgetpgrp(2) == os.getpgrp()
    except OSError:
        return False


def confirm_with_key(question: str) -> bool:
    is_yes = read_key(f"{question} [y/N]")[:1] in (b"y", b"Y")
    note("yes" if is_yes else "no", "0")
    return is_yes


def read_key(question: str) -> bytes:
    """One key, with no Enter, and only one that is pressed after the question shows. A paste comes whole."""
    with Path("/dev/tty").open("rb", buffering=0) as terminal:
        usual, unbuffered = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
        unbuffered[3] &= ~(termios.ICANON | termios.ECHO | termios.ISIG)
        unbuffered[6][termios.VMIN], unbuffered[6][termios.VTIME] = 1, 0
        try:
            termios.tcsetattr(terminal, termios.TCSAFLUSH, unbuffered)
            while select.select([terminal], [], [], _TYPING_PAUSE_S)[0] and terminal.read(1024):
                pass
            print(one_line(question), end=" ", file=sys.stderr, flush=True)
            return terminal.read(1024)
        finally:
            termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)


def unseen_prefix(typed: str, whole_id: str) -> Exception:
    return usage_error(
        f"'{typed}' is only the start of an id, and this cannot be undone, so nothing was changed. "
        f"If you mean {whole_id}, give that whole id."
    )


def choose(question: str, options: dict[str, str], default: str = "", *, allow_other: bool = False) -> str:
    """`options` maps each name to a remark. A number, a name, or part of a name to narrow the list will do."""
    shown: Sequence[str] = list(options)
    while True:
        for number, name in enumerate(shown[:_LISTED], 1):
            note(f"{number:>3}. {one_line(name):<12} {options[name]}".rstrip(), "0")
        if len(shown) > _LISTED:
            note(f"     and {len(shown) - _LISTED} more: type part of a name to narrow the list")
        answer = ask(question, default)
        if answer.isdecimal() and 0 < int(answer) <= len(shown):
            return shown[int(answer) - 1]
        matching = [name for name in options if answer.lower() in name.lower()]
        if exact := [name for name in matching if len(name) == len(answer)]:
            return exact[0]
        if allow_other and not matching and confirm(f"'{answer}' is not in the list. Use it anyway?", False):
            return answer
        shown = matching or list(options)


def _line() -> str:
    line = sys.stdin.buffer.readline().decode("utf-8-sig", "replace")
    if not line:
        raise InputEnded
    return line.strip()
