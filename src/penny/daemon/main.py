"""`pennyd`: takes the lock, then serves in the foreground."""

import argparse
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from penny import __version__
from penny.daemon.custody import Custody, give_up
from penny.errors import NO_FIX, Fix, PennyError
from penny.paths import EXIT_ALREADY_RUNNING, EXIT_CANNOT_START, REPORT_VARIABLE, Paths


def run(now_ms: Callable[[], int] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="pennyd",
        description="Penny's daemon, in the foreground. `penny` starts it by itself when needed.",
    )
    parser.add_argument("--version", action="version", version=f"pennyd {__version__}")
    # For `penny restore` when no daemon runs. It prints the response, serialized.
    parser.add_argument("--restore", help=argparse.SUPPRESS)
    parser.add_argument("--validate-only", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.umask(0o077)
    paths = Paths.from_environment()
    try:
        # Before everything else, because gRPC would take over a live daemon's socket without a word.
        custody = Custody(paths)
        os.environ["SQLITE_TMPDIR"] = str(paths.data)  # Its temporary files hold conversations.
        if arguments.restore:
            _restore(paths, custody, arguments.restore, arguments.validate_only)
        else:
            _serve(paths, custody, now_ms)
    except BlockingIOError:
        _exit(EXIT_ALREADY_RUNNING, f"another daemon is already running for {paths.data}.", Fix("show_status"))
    except PennyError as error:
        _exit(EXIT_CANNOT_START, error.message, error.fix)
    except OSError as error:
        _exit(EXIT_CANNOT_START, str(error))


def _serve(paths: Paths, custody: Custody, now_ms: Callable[[], int] | None) -> None:
    # Imported late, so that a second daemon exits at once.
    gc.disable()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    import uvloop

    from penny.daemon.logs import configure_logging
    from penny.daemon.server import serve
    from penny.turns.resources import system_clock_ms

    # What imports create lives for ever, and collections need not walk it.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    # A thread that builds a long prompt or indexes a long text must hand the interpreter back to streams promptly.
    sys.setswitchinterval(0.001)
    configure_logging()
    uvloop.run(serve(paths, custody, now_ms or system_clock_ms))


def _restore(paths: Paths, custody: Custody, backup: str, validate_only: bool) -> None:
    import asyncio

    from penny.manage.backups import restore_unopened
    from penny.store.database import Database
    from penny.v1.assistant_pb2 import RestoreRequest

    request = RestoreRequest(path=backup, validate_only=validate_only)
    response = asyncio.run(restore_unopened(Database(paths.store, custody.check, give_up), request))
    sys.stdout.buffer.write(response.SerializeToString())


def _exit(code: int, cause: str, fix: Fix = NO_FIX) -> NoReturn:
    from penny.cli.advice import add_advice  # `pennyd` is a command too, and has no RPC yet to carry the fix.

    cause = add_advice(cause, *fix, "shell")
    # The client that started it listens on standard output, since a full disk would swallow the log.
    for descriptor in (2, 1) if os.environ.get(REPORT_VARIABLE) else (2,):
        with suppress(OSError):
            os.write(descriptor, f"pennyd: {cause}\n".encode(errors="replace"))
    sys.exit(code)
