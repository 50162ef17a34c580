"""The store's files: whether they are still the ones that were opened, and how another takes their place."""

import os
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime
from enum import Enum, auto
from pathlib import Path

# Ends the name of what could be saved of a store that was written over.
REMNANT = "-remnant.kept"
_HEADER_BYTES = 100
# Where the header says that the file has a write-ahead log. A backup's says that it has none.
_JOURNAL_BYTES, _WAL = slice(18, 20), b"\2\2"


class Disturbance(Enum):
    # Removed or replaced by name. The open descriptors still reach all that was stored.
    DISPLACED = auto()
    # Another program wrote over the open file, so the write-ahead log no longer belongs to it.
    OVERWRITTEN = auto()


class OpenFiles:
    """Closing any descriptor drops SQLite's locks on the file, so these stay open for as long as its own."""

    def __init__(self, store: Path) -> None:
        self._names = [str(path) for path in with_companions(store)]
        self._descriptors = [os.open(name, os.O_RDONLY) for name in self._names]
        self._inodes = [os.fstat(descriptor).st_ino for descriptor in self._descriptors]
        self._modified_ns, self._shape, self._log_state = 0, (0, b""), b""
        self.check(after_own_write=True)

    def check(self, *, after_own_write: bool) -> Disturbance | None:
        try:
            found = [os.lstat(name) for name in self._names]
        except OSError:
            return Disturbance.DISPLACED
        if [each.st_ino for each in found] != self._inodes:
            return Disturbance.DISPLACED
        # Whatever goes through SQLite, in any process, changes the start of the log's index.
        log_state = os.pread(self._descriptors[2], _HEADER_BYTES, 0)
        if found[0].st_mtime_ns != self._modified_ns:
            shape = found[0].st_size, os.pread(self._descriptors[0], _HEADER_BYTES, 0)
            is_explained = after_own_write or log_state != self._log_state or shape == self._shape
            if shape[1][_JOURNAL_BYTES] != _WAL or not is_explained:
                return Disturbance.OVERWRITTEN
            self._modified_ns, self._shape = found[0].st_mtime_ns, shape
        self._log_state = log_state
        return None

    def unlink(self, *, logs_only: bool = False) -> None:
        """Remove those that still have their names, and nobody else's."""
        for name, inode in list(zip(self._names, self._inodes, strict=True))[logs_only:]:
            with suppress(FileNotFoundError):
                if os.lstat(name).st_ino == inode:
                    Path(name).unlink()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def with_companions(store: Path) -> list[Path]:
    """The store, its write-ahead log, and the log's index."""
    return [store.with_name(store.name + suffix) for suffix in ("", "-wal", "-shm")]


def incoming_path(store: Path) -> Path:
    """A whole and sound store under this name takes the place of the one in use, when that is next opened."""
    return store.with_name(f"{store.name}.incoming")


def new_kept_path(store: Path, ending: str = ".kept") -> Path:
    return store.with_name(f"{store.name}.{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(2).hex()}{ending}")


def kept_copies(store: Path) -> list[Path]:
    return sorted(store.parent.glob(f"{store.name}.*.kept"))


def stray_logs(store: Path) -> list[Path]:
    """Those of damaged kept copies that the owner has since removed."""
    logs = store.parent.glob(f"{store.name}.*.kept-wal")
    return [log for log in logs if not log.with_name(log.name.removesuffix("-wal")).exists()]


def install_incoming(store: Path) -> Path | None:
    """Returns where the store that was there is kept. After a crash at any point, running it again finishes it."""
    incoming, kept = incoming_path(store), None
    if not incoming.exists():
        return None
    _, log, index = with_companions(store)
    if os.path.lexists(store):
        kept = new_kept_path(store)
        if log.exists():
            log.with_name(f"{kept.name}-wal").hardlink_to(log)
        store.rename(kept)
    log.unlink(missing_ok=True)
    index.unlink(missing_ok=True)
    incoming.rename(store)
    if kept:  # Folds its log into it, so that it is one file to move or remove.
        with suppress(sqlite3.Error), closing(sqlite3.connect(kept)) as db:
            db.execute("PRAGMA journal_mode = DELETE")
    folder = os.open(store.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return kept
