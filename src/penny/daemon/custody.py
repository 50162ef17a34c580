"""The daemon's sole claim on its folder."""

import fcntl
import os
from typing import NoReturn

from penny.paths import Paths, make_private_folder, open_private


class Custody:
    """The folder itself is locked, since removing files cannot undo that. Penny 0.1.0 knows only the lock file."""

    def __init__(self, paths: Paths) -> None:
        """Raises BlockingIOError if another daemon has the folder."""
        make_private_folder(paths.data)
        self._paths = paths
        self._folder = _locked(os.open(paths.data, os.O_RDONLY))
        self._file = _locked(open_private(paths.lock, os.O_RDWR))

    def check(self) -> None:
        """Put the lock file back if it is gone. End the process if the folder is."""
        try:
            if not os.path.samestat(self._paths.data.stat(), os.fstat(self._folder)):
                raise FileNotFoundError
            lock = self._paths.lock
            if not (lock.exists() and os.path.samestat(lock.stat(), os.fstat(self._file))):
                lost, self._file = self._file, _locked(open_private(lock, os.O_RDWR))
                os.close(lost)
        except (FileNotFoundError, NotADirectoryError, BlockingIOError):
            give_up("its folder was removed, moved or taken over")


def give_up(cause: str) -> NoReturn:
    """Exit as a crash would. A tidy shutdown would touch files, by name, that are no longer this daemon's."""
    try:
        os.write(2, f"pennyd: stopping, because {cause}.\n".encode(errors="replace"))
    finally:
        os._exit(1)


def _locked(descriptor: int) -> int:
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return descriptor
