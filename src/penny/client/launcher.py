"""Starts the daemon for a client that finds none."""

import fcntl
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from penny.client import systemd
from penny.errors import PennyError, Reason
from penny.paths import EXIT_ALREADY_RUNNING, Paths, make_private_folder, open_private

# Long enough for a migration of a large store.
START_TIMEOUT_S = 120
MAX_LOG_BYTES = 5 * 2**20
POLL_S = 0.01


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(str(path)) == 0


def is_locked(paths: Paths) -> bool:
    """True while a daemon lives, which is longer than it listens."""
    try:
        with paths.lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def ensure_running(paths: Paths) -> None:
    try:
        with _one_starter(paths):
            _start(paths)
    except OSError as error:
        raise _cannot_start(str(error)) from None


@contextmanager
def _one_starter(paths: Paths) -> Iterator[None]:
    """Racing clients queue here, and all but the first find the daemon up."""
    make_private_folder(paths.data)
    folder = os.open(paths.data, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _start(paths: Paths) -> None:
    if systemd.is_installed() and not is_listening(paths.socket):
        # If the manager is out of reach or the unit fails, a daemon of our own either works or says why not.
        with suppress(PennyError):
            systemd.systemctl("start", systemd.UNIT)
    deadline = time.monotonic() + START_TIMEOUT_S
    daemon = None
    while not is_listening(paths.socket):
        if daemon is None or daemon.returncode == EXIT_ALREADY_RUNNING:
            # A daemon that holds the lock without listening is starting or stopping: wait to see which.
            daemon = None if is_locked(paths) else _spawn(paths)
        elif daemon.returncode is not None:
            raise _cannot_start(_last_words(paths.log) or f"it exited with status {daemon.returncode}.")
        if time.monotonic() > deadline:
            raise _cannot_start(f"it was not ready after {START_TIMEOUT_S} s. See `penny daemon logs`.")
        time.sleep(POLL_S)


def _spawn(paths: Paths) -> "subprocess.Popen[bytes]":
    make_private_folder(paths.log.parent)
    if paths.log.exists() and paths.log.stat().st_size > MAX_LOG_BYTES:
        paths.log.replace(paths.log.with_suffix(".log.1"))
    environment = dict(os.environ)
    environment.pop("NOTIFY_SOCKET", None)  # The client may itself be a service.
    if environment.get("PENNY_HOME"):
        environment["PENNY_HOME"] = str(paths.data)  # It may have been relative.
    with os.fdopen(open_private(paths.log, os.O_WRONLY | os.O_APPEND), "ab") as log:
        daemon = subprocess.Popen(
            systemd.DAEMON_COMMAND,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    # Sets `returncode`, and leaves no zombie under a client that outlives the daemon.
    threading.Thread(target=daemon.wait, daemon=True).start()
    return daemon


def _last_words(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    return lines[-1].removeprefix("pennyd: ") if lines else ""


def _cannot_start(cause: str) -> PennyError:
    return PennyError(Reason.DAEMON_UNREACHABLE, f"the daemon could not start: {cause}")
