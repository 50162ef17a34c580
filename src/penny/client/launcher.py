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
from penny.paths import EXIT_ALREADY_RUNNING, REPORT_VARIABLE, Paths, make_private_folder, open_private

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
    return _is_locked(paths.data) or _is_locked(paths.lock)


def _is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def restore_without_daemon(paths: Paths, backup: str, *, validate_only: bool) -> bytes | None:
    """A serialized RestoreResponse, or None if there is a daemon to ask."""
    command = [*systemd.DAEMON_COMMAND, f"--restore={backup}", *["--validate-only"] * validate_only]
    with _one_starter(paths):
        if is_locked(paths):
            return None
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode and done.returncode != EXIT_ALREADY_RUNNING:
        raise PennyError(Reason.INVALID_INPUT, _last_words(done.stderr) or f"it ended with status {done.returncode}.")
    return None if done.returncode else done.stdout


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
    with os.fdopen(open_private(paths.start_lock, os.O_RDWR), "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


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
            said = _last_words(daemon.stdout.read() if daemon.stdout else b"") or _last_words(paths.log.read_bytes())
            raise _cannot_start(said or f"it exited with status {daemon.returncode}.")
        if time.monotonic() > deadline:
            raise _cannot_start(f"it was not ready after {START_TIMEOUT_S} s. See `penny daemon logs`.")
        time.sleep(POLL_S)
    if daemon and daemon.stdout:
        daemon.stdout.close()


def _spawn(paths: Paths) -> "subprocess.Popen[bytes]":
    make_private_folder(paths.log.parent)
    if paths.log.exists() and paths.log.stat().st_size > MAX_LOG_BYTES:
        paths.log.replace(paths.log.with_suffix(".log.1"))
    environment = os.environ | {REPORT_VARIABLE: "1"}
    environment.pop("NOTIFY_SOCKET", None)  # The client may itself be a service.
    if environment.get("PENNY_HOME"):
        environment["PENNY_HOME"] = str(paths.data)  # It may have been relative.
    with os.fdopen(open_private(paths.log, os.O_WRONLY | os.O_APPEND), "ab") as log:
        daemon = subprocess.Popen(
            systemd.DAEMON_COMMAND,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    # Sets `returncode`, and leaves no zombie under a client that outlives the daemon.
    threading.Thread(target=daemon.wait, daemon=True).start()
    return daemon


def _last_words(output: bytes) -> str:
    lines = output.decode(errors="replace").splitlines()
    return lines[-1].removeprefix("pennyd: ") if lines else ""


def _cannot_start(cause: str) -> PennyError:
    return PennyError(Reason.DAEMON_UNREACHABLE, f"the daemon could not start: {cause}")
