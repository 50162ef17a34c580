"""The model servers' socket files."""

import itertools
import socket
from collections.abc import Collection
from pathlib import Path


def claim_socket(folder: Path, taken: Collection[Path]) -> Path:
    """Clear away what dead servers left, and pick a name that is no longer than `penny.sock`."""
    for path in folder.glob("m[0-9]*.sock"):
        if path not in taken and path.is_socket():
            path.unlink(missing_ok=True)
    names = (folder / f"m{number}.sock" for number in itertools.count())
    return next(path for path in names if path not in taken and not path.exists())


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except BlockingIOError:
            return True  # Its backlog is full.
        except OSError:
            return False
    return True


def remove_if_stale(path: Path) -> None:
    # A new daemon's server may have taken the name over.
    if path.is_socket() and not is_listening(path):
        path.unlink(missing_ok=True)
