"""Asks for one shell command, shows it exactly, and lets the person run, edit or copy it."""

import os
import platform
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from penny.cli import USER_ENVIRONMENT
from penny.cli.commands import EXIT_CTRL_C
from penny.cli.dialog import can_read_key, read_key
from penny.cli.extraction import command_of
from penny.cli.output import complain, note, warn
from penny.cli.parsing import usage_error

EXIT_NO_COMMAND = 1
EXIT_CANCELLED = 5
_CHOICES = {b"r": "run", b"e": "edit", b"c": "copy"}
# The footer, a warning and the question come below the command.
_ROWS_BELOW = 4


class ShellCommand:
    def __init__(self) -> None:
        self._shell = os.environ.get("SHELL") or "/bin/sh"
        if not shutil.which(self._shell):
            raise usage_error(f"SHELL is {self._shell}, which is not a program. Set it to your shell.")
        self._command = self._answer = ""

    def instruction(self) -> str:
        name = Path(self._shell).name
        return (
            f"Translate the task below into a one-line {name} command for {_system_name()}. "
            f"Reply with only the command, in a ```{name} code block."
        )

    def extract(self, answer: str, is_complete: bool) -> str:
        """What to print. Half a command can do what the whole would not, so it is not printed either."""
        if is_complete:
            self._answer, self._command = answer, command_of(answer)
        return _visible(self._command) if sys.stdout.isatty() else self._command

    def offer(self) -> int:
        """Does not return if the command is run."""
        if not self._command:
            note(self._answer.strip(), "0")
            complain("the answer holds no command. Ask again in other words, or with another model.")
            return EXIT_NO_COMMAND
        if not (sys.stdout.isatty() and can_read_key()):
            return 0
        # Piped input went with the question. The editor and the command read the keyboard.
        os.dup2(os.open("/dev/tty", os.O_RDWR), 0)
        while (choice := self._choose()) == "edit":
            self._command = _edited(self._command)
            if not self._command:
                return EXIT_CANCELLED
            print(_visible(self._command), flush=True)
        if choice == "run":
            self._run()
        if choice == "copy":
            from penny.cli.clipboard import copy

            note(copy(self._command))
            return 0
        return EXIT_CANCELLED

    def _choose(self) -> str:
        shown = _visible(self._command)
        if shown != self._command:
            warn("the command holds control or invisible characters, shown here as signs.")
        if _is_taller_than_screen(shown):
            warn("the command starts above the top of the screen. Scroll up to read all of it.")
        key = read_key("[r]un, [e]dit, [c]opy, or any other key to cancel:")
        choice = _CHOICES.get(key.lower(), "cancel")
        note(choice, "0")
        if key == b"\x03":
            raise SystemExit(EXIT_CTRL_C)
        return choice

    def _run(self) -> NoReturn:
        """The shell takes this process's place, so that signals and the exit code are the command's own."""
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(self._shell, [self._shell, "-c", self._command], USER_ENVIRONMENT)


def _system_name() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return "macOS" if platform.system() == "Darwin" else platform.system()


def _visible(command: str) -> str:
    """Stricter than for prose: a carriage return, a tab or an unusual space changes what a shell does."""
    return "".join(each if each.isprintable() or each == "\n" else _sign(ord(each)) for each in command)


def _sign(code: int) -> str:
    return chr(0x2400 + code) if code < 0x20 else f"<U+{code:04X}>"


def _is_taller_than_screen(shown: str) -> bool:
    from wcwidth import wcswidth

    columns, rows = shutil.get_terminal_size()
    return sum(1 + wcswidth(line) // columns for line in shown.split("\n")) + _ROWS_BELOW > rows


def _edited(command: str) -> str:
    from prompt_toolkit import PromptSession

    try:
        return PromptSession[str](erase_when_done=True).prompt(default=command).strip()
    except EOFError:
        return ""
