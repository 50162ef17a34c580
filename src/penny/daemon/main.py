"""`pennyd`: takes the lock, then serves in the foreground."""

import argparse
import fcntl
import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from penny import __version__
from penny.errors import PennyError
from penny.paths import EXIT_ALREADY_RUNNING, EXIT_CANNOT_START, Paths, make_private_folder, open_private


def run(now_ms: Callable[[], int] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="pennyd",
        description="Penny's daemon, in the foreground. `penny` starts it by itself when needed.",
    )
    parser.add_argument("--version", action="version", version=f"pennyd {__version__}")
    parser.parse_args()
    os.umask(0o077)
    paths = Paths.from_environment()
    try:
        _lock(paths)
        _serve(paths, now_ms)
    except (PennyError, OSError) as error:
        _exit(EXIT_CANNOT_START, str(error))


def _lock(paths: Paths) -> None:
    """Comes before everything else, because gRPC would take over a live daemon's socket without a word."""
    make_private_folder(paths.data)
    lock = open_private(paths.lock, os.O_RDWR)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _exit(
            EXIT_ALREADY_RUNNING,
            f"another daemon is already running for {paths.data}. See `penny daemon status`.",
        )


def _serve(paths: Paths, now_ms: Callable[[], int] | None) -> None:
    # Imported late, so that a second daemon exits at once.
    gc.disable()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    import uvloop

    from penny.daemon.logs import configure_logging
    from penny.daemon.server import serve
    from penny.engine.workspace import system_clock_ms

    # What imports create lives for ever, and collections need not walk it.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    configure_logging()
    uvloop.run(serve(paths, now_ms or system_clock_ms))


def _exit(code: int, cause: str) -> NoReturn:
    print(f"pennyd: {cause}", file=sys.stderr)
    sys.exit(code)
