"""The store's connections: one writer that commits jobs in groups, and a few readers."""

import asyncio
import contextlib
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextvars import Context
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import structlog

from penny.errors import Fix, PennyError, Reason
from penny.model.events import Notice
from penny.paths import check_own_file
from penny.store import files, restoring, versions
from penny.store.connection import Connection, Db, connect, is_corruption, store_fault
from penny.store.files import Disturbance, OpenFiles

_READERS = 4

_T = TypeVar("_T")
_Job = Callable[[Db], Any]
_Result = tuple[Any, Exception | None]

log = structlog.get_logger()


class Database:
    def __init__(self, path: Path, check_custody: Callable[[], None], give_up: Callable[[str], NoReturn]) -> None:
        """`check_custody` returns only if the folder is still this process's. `give_up` ends the process at once."""
        self.path = path
        # For work on the files as a whole, which takes several jobs.
        self.upkeep = asyncio.Lock()
        # Where the last opening set a store aside, and what it carried over from such stores.
        self.kept: Path | None = None
        self.carried = restoring.Carried()
        # What the owner has yet to be told of the files.
        self.notices: list[Notice] = []
        self._check_custody, self._give_up = check_custody, give_up
        self._writing = asyncio.Lock()
        self._connections: list[Connection] = []
        self._readers: asyncio.LifoQueue[Connection] = asyncio.LifoQueue()
        self._glancer: Db | None = None
        self._files: OpenFiles | None = None
        self._waiting: list[tuple[_Job, asyncio.Future[Any]]] = []
        self._committer: asyncio.Task[None] | None = None
        self._corruption: PennyError | None = None

    async def open(self) -> None:
        self.kept, self._corruption = files.install_incoming(self.path), None
        for file in files.with_companions(self.path):
            check_own_file(file)
            with contextlib.suppress(FileNotFoundError):
                file.chmod(0o600)  # It may have been copied in with a looser mode.
        try:
            version = await asyncio.to_thread(versions.inspect, self.path)
            versions.unseal(self.path)
            self._writer = await self._connect(writable=True)
            backup = versions.backup_path(self.path, f"v{version}")
            await self._writer.run(partial(versions.migrate, version=version, backup=backup))
            self.carried = await self._writer.run(self._carry_over)
            self.notices += map(Notice, self.carried.gaps)
            for _ in range(_READERS):
                self._readers.put_nowait(await self._connect(writable=False))
            self._glancer = connect(self.path, writable=False)
        except sqlite3.Error as error:
            raise store_fault(self.path, error) from error
        self._files = OpenFiles(self.path)

    async def close(self) -> None:
        if self._committer:
            await self._committer
        if self._files:
            await self.check_files()
        for reader in self._connections[1:]:
            with contextlib.suppress(ValueError):  # It never opened.
                await reader.interrupt()
        is_sound = self._files and not self._corruption
        await self._disconnect()
        if is_sound:
            versions.seal(self.path)

    async def reopen(self) -> None:
        """Change over to the incoming store. Reads and writes wait meanwhile."""
        async with self._writing:
            await self._change_over(is_copy=False)

    async def check_files(self) -> None:
        with contextlib.suppress(PennyError):
            async with self._writer_checked():
                pass

    def write(self, job: Callable[[Db], _T]) -> "asyncio.Future[_T]":
        """Run the job atomically. The result arrives once it is synced to disk.

        There is no timer: a job on an idle store commits at once, and whatever arrives during a commit shares
        the next one.
        """
        result: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, result))
        if self._committer is None:
            self._committer = asyncio.create_task(self._commit_waiting(), context=Context())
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

    async def glance(self, job: Callable[[Db], _T]) -> _T:
        """As `read`, but on the event loop. For a few short rows, that costs far less than a hop to a thread."""
        if self._glancer is None:
            return await self.read(job)
        try:
            return _in_snapshot(self._glancer, job)
        except sqlite3.Error as error:
            raise self._fault(error) from error

    async def maintain(self, job: Callable[[Db], _T]) -> _T:
        """Run a job on the writer, outside any transaction. Commits wait for it."""
        async with self._writer_checked() as writer:
            return await writer.run(job)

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
                async with self._writer_checked() as writer:
                    return await writer.run(lambda db: _transact(db, jobs))
            except PennyError as error:
                fault = error
        return [(None, PennyError(fault.reason, fault.message, fault.fix)) for _ in jobs]

    @contextlib.asynccontextmanager
    async def _writer_checked(self) -> AsyncIterator[Connection]:
        """Checked before, so that no stranger's file is written to, and after, so that what is shown has a name."""
        async with self._writing:
            try:
                await self._mend_files(after_own_write=False)
                try:
                    yield self._writer
                finally:
                    with contextlib.suppress(sqlite3.Error, OSError):  # The commit stands, and the next one reports.
                        await self._mend_files(after_own_write=True)
            except sqlite3.Error as error:
                raise self._fault(error) from error
            except OSError as error:
                raise PennyError(Reason.STORE_FAULT, f"the store {self.path} failed: {error.strerror}.") from error

    async def _mend_files(self, *, after_own_write: bool) -> None:
        assert self._files, "the store is open"
        disturbance = self._files.check(after_own_write=after_own_write)
        if disturbance is None:
            return
        self._check_custody()
        if disturbance is Disturbance.OVERWRITTEN:
            with contextlib.suppress(sqlite3.Error, OSError):
                await self._writer.run(
                    partial(versions.copy_store, target=files.new_kept_path(self.path, files.REMNANT))
                )
            self._files.unlink(logs_only=True)
            self._give_up("another program wrote over the store")  # Closing it would mix the log into that file.
        await self._writer.run(partial(versions.copy_store, target=files.incoming_path(self.path)))
        await self._change_over(is_copy=True)
        found = f" The file found in its place is {self.kept}, which can be restored." if self.kept else ""
        text = f"the store's files were removed or replaced while in use, and Penny put them back.{found}"
        self.notices.append(Notice(text, Fix("restore" if self.kept else "")))
        log.warning("store put back", kept=str(self.kept or ""))

    async def _change_over(self, *, is_copy: bool) -> None:
        for _ in range(_READERS):
            await self._readers.get()
        try:
            if is_copy and self._files:
                self._files.unlink()
            await self._disconnect()
            await self.open()
        except (PennyError, OSError, sqlite3.Error) as error:
            self._give_up(f"the store could not be opened again: {error}")

    async def _connect(self, *, writable: bool) -> Connection:
        self._connections.append(connection := Connection(self.path, writable=writable))
        await connection
        return connection

    async def _disconnect(self) -> None:
        if self._glancer:
            self._glancer.close()
            self._glancer = None
        while self._connections:
            await self._connections.pop().close()
        if self._files:
            self._files.close()
            self._files = None

    def _carry_over(self, db: Db) -> restoring.Carried:
        db.execute("BEGIN IMMEDIATE")
        with db:
            return restoring.carry_over(db, self.path)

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
