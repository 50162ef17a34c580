"""Picks the command, runs it, and turns what goes wrong into a message and an exit code."""

import contextlib
import gc
import io
import os
import sys
from typing import NoReturn

from penny import __version__
from penny.cli.commands import COMMANDS, EXIT_CTRL_C
from penny.cli.deferral import defer_unused_imports
from penny.cli.output import advised, complain
from penny.cli.parsing import ask_hint, load_command, parse, usage_error
from penny.errors import PennyError, Reason

EXIT_CLOSED_PIPE = 141


def run() -> NoReturn:
    gc.disable()  # Nothing that imports create is garbage. Commands that live long turn it back on.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    code = _exit_code(sys.argv[1:])
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    os._exit(code)  # Tearing gRPC down would add a quarter to the run.


def _hide_arguments() -> None:
    """Every user of the machine can read a process's arguments, and they hold the question."""
    from setproctitle import setproctitle  # It brings `logging`, which `penny --version` does without.

    os.environ.setdefault("SPT_NOENV", "1")
    setproctitle("penny")


def _exit_code(words: list[str]) -> int:
    try:
        try:
            return _dispatch(words)
        finally:
            sys.stdout.flush()
    except PennyError as error:
        complain(advised(error.message, error.fix))
        return error.reason.exit_code
    except SystemExit as done:
        return int(done.code or 0)
    except KeyboardInterrupt:
        return EXIT_CTRL_C
    except BrokenPipeError:
        return EXIT_CLOSED_PIPE
    except OSError as error:
        complain(f"{error.filename or 'input or output'}: {error.strerror}.")
        return 1


def _dispatch(words: list[str]) -> int:
    _check_decodable(words)
    if words == ["--version"]:
        print(f"penny {__version__}")
        return 0
    _hide_arguments()
    if words in (["-h"], ["--help"]) or (not words and os.isatty(0)):
        words = ["help"]
    is_named = bool(words) and words[0] in COMMANDS
    name = words[0] if is_named else "ask"
    if name not in ("acp", "chat"):  # These run on asyncio.
        defer_unused_imports()
    command, parser = load_command(name)
    arguments = parse(name, parser, words[is_named:], is_named=is_named)
    try:
        return int((arguments.act if COMMANDS[name] else command.run)(arguments) or 0)
    except PennyError as error:
        if error.reason == Reason.NOT_FOUND and name != "ask" and not COMMANDS[name] and "".join(words[1:]).isalpha():
            raise PennyError(error.reason, f"{advised(error.message, error.fix)} {ask_hint(name)}") from None
        raise


def _check_decodable(words: list[str]) -> None:
    try:
        "".join(words).encode()
    except UnicodeEncodeError:
        raise usage_error("an argument is not valid UTF-8. Convert it first, with iconv for one.") from None
