"""One SQLite connection on its own thread, and SQLite's errors in Penny's words."""

import sqlite3
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeVar

import aiosqlite

from penny.errors import Fix, PennyError, Reason

# What jobs are given. Their authors pass it on to the store's functions, and run no SQL themselves.
Db = sqlite3.Connection

_BUSY_TIMEOUT_S = 10
_MAX_ROWS_PER_INSERT = 256
_T = TypeVar("_T")


class Connection(aiosqlite.Connection):
    def __init__(self, path: Path, *, writable: bool) -> None:
        super().__init__(lambda: connect(path, writable=writable), iter_chunk_size=64)

    async def run(self, job: Callable[[Db], _T]) -> _T:
        """Run a whole function on the thread: one hop, where aiosqlite's own calls take one a statement."""
        result: _T = await self._execute(job, self._conn)  # type: ignore[no-untyped-call]
        return result


def connect(path: Path, *, writable: bool) -> Db:
    uri = f"{path.absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
    db = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=_BUSY_TIMEOUT_S, check_same_thread=False)
    if writable:
        # Turns are often a little over 2 KB, and would leave half of each 4 KB page empty.
        db.executescript(
            """
            PRAGMA page_size = 8192;
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA foreign_keys = ON;
            PRAGMA secure_delete = ON;
            PRAGMA temp_store = MEMORY; -- Or a savepoint of over eight pages opens a file.
            PRAGMA journal_size_limit = 8388608;
            """
        )
        if db.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            raise sqlite3.OperationalError("its file system does not support SQLite's write-ahead log")
    return db


def vacuum(db: Db) -> None:
    """Its copy of the store goes in a temporary file, not in memory."""
    db.execute("PRAGMA temp_store = FILE")
    try:
        db.execute("VACUUM")
    finally:
        db.execute("PRAGMA temp_store = MEMORY")


def insert_rows(db: Db, target: str, rows: Sequence[Sequence[object]]) -> None:
    """In few statements: after each one the thread must win the interpreter back from the event loop.

    Their sizes are powers of two, so that few need preparing.
    """
    start = 0
    while left := len(rows) - start:
        count = min(_MAX_ROWS_PER_INSERT, 1 << left.bit_length() - 1)
        values = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
        db.execute(f"INSERT INTO {target} VALUES {values}", list(chain.from_iterable(rows[start : start + count])))
        start += count


def is_corruption(error: sqlite3.Error) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def corrupt_store(path: Path, cause: object) -> PennyError:
    return PennyError(
        Reason.STORE_FAULT,
        f"the store {path} is corrupt ({cause}), and Penny will not write to it. Restore a backup, or move "
        "it and its -wal file aside to start afresh.",
        Fix("restore"),
    )


def store_fault(path: Path, error: sqlite3.Error) -> PennyError:
    if is_corruption(error):
        return corrupt_store(path, error)
    is_disk = _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
    fix = " If the disk is full, free some space: Penny carries on without a restart." if is_disk else ""
    return PennyError(Reason.STORE_FAULT, f"the store {path} failed: {error}.{fix}")


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
