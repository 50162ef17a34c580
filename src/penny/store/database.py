"""The store's connections: one writer that commits jobs in groups, and a few readers."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from penny.errors import PennyError
from penny.paths import check_own_file
from penny.store import schema
from penny.store.connection import Connection, Db, is_corruption, store_fault

_READERS = 4

_T = TypeVar("_T")
_Job = Callable[[Db], Any]
_Result = tuple[Any, Exception | None]


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        # For work on the files as a whole, which takes several jobs.
        self.upkeep = asyncio.Lock()
        self._writer = Connection(path, writable=True)
        self._readers: asyncio.LifoQueue[Connection] = asyncio.LifoQueue()
        self._all_readers: list[Connection] = []
        self._waiting: list[tuple[_Job, asyncio.Future[Any]]] = []
        self._committer: asyncio.Task[None] | None = None
        self._is_open = False
        self._corruption: PennyError | None = None

    async def open(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            file = self.path.with_name(self.path.name + suffix)
            check_own_file(file)
            with contextlib.suppress(FileNotFoundError):
                file.chmod(0o600)  # A restored backup may have been copied in with a looser mode.
        try:
            version = schema.inspect(self.path)
            await self._writer
            await self._writer.run(lambda db: schema.migrate(db, self.path, version))
            for _ in range(_READERS):
                self._all_readers.append(reader := Connection(self.path, writable=False))
                self._readers.put_nowait(reader)
                await reader
        except sqlite3.Error as error:
            raise store_fault(self.path, error) from error
        self._is_open = True

    async def close(self) -> None:
        if self._committer:
            await self._committer
        for reader in self._all_readers:
            with contextlib.suppress(ValueError):  # It never opened.
                await reader.interrupt()
            await reader.close()
        await self._writer.close()
        if self._is_open and not self._corruption:
            schema.seal(self.path)

    def write(self, job: Callable[[Db], _T]) -> "asyncio.Future[_T]":
        """Run the job atomically. The result arrives once it is synced to disk.

        There is no timer: a job on an idle store commits at once, and whatever arrives during a commit shares
        the next one.
        """
        result: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, result))
        if self._committer is None:
            self._committer = asyncio.create_task(self._commit_waiting())
        return result

    async def read(self, job: Callable[[Db], _T]) -> _T:
        """Run the job on one snapshot. It never delays a writer."""
        reader = await self._readers.get()
        try:
            return await reader.run(lambda db: _in_snapshot(db, job))
        except sqlite3.Error as error:
            raise self._fault(error) from error
        finally:
            self._readers.put_nowait(reader)

    async def maintain(self, job: Callable[[Db], _T]) -> _T:
        """Run a job on the writer, outside any transaction. Commits wait for it."""
        try:
            return await self._writer.run(job)
        except sqlite3.Error as error:
            raise self._fault(error) from error

    async def _commit_waiting(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            results = await self._commit([job for job, _ in group])
            for (_, future), (value, error) in zip(group, results, strict=True):
                if future.cancelled():
                    continue
                if error:
                    future.set_exception(error)
                else:
                    future.set_result(value)
        self._committer = None

    async def _commit(self, jobs: list[_Job]) -> list[_Result]:
        fault = self._corruption
        if fault is None:
            try:
                return await self._writer.run(lambda db: _transact(db, jobs))
            except sqlite3.Error as error:
                fault = self._fault(error)
        return [(None, PennyError(fault.reason, fault.message)) for _ in jobs]

    def _fault(self, error: sqlite3.Error) -> PennyError:
        fault = store_fault(self.path, error)
        if is_corruption(error):
            self._corruption = fault
        return fault


def _transact(db: Db, jobs: list[_Job]) -> list[_Result]:
    try:
        db.execute("BEGIN IMMEDIATE")
        results = [_attempt(db, job) for job in jobs]
        db.execute("COMMIT")
    except sqlite3.Error as error:
        db.rollback()
        if not is_corruption(error):
            # On a full disk, a checkpoint lets the next commit reuse the log's space.
            with contextlib.suppress(sqlite3.Error):
                db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        raise
    return results


def _attempt(db: Db, job: _Job) -> _Result:
    """A job that raises is undone alone. A fault of the store itself undoes the whole group."""
    db.execute("SAVEPOINT job")
    try:
        result: _Result = job(db), None
    except Exception as error:
        if isinstance(error, sqlite3.Error) and (is_corruption(error) or isinstance(error, sqlite3.OperationalError)):
            raise
        db.execute("ROLLBACK TO job")
        result = None, error
    db.execute("RELEASE job")
    return result


def _in_snapshot(db: Db, job: Callable[[Db], _T]) -> _T:
    db.execute("BEGIN")
    try:
        return job(db)
    finally:
        db.rollback()
