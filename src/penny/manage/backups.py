"""Sends out a copy of the store, and makes such a copy the store again, with or without a running daemon."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from penny.errors import PennyError, Reason
from penny.store import restoring, versions
from penny.store.database import Database
from penny.store.files import kept_copies
from penny.v1 import assistant_pb2 as pb

_PIECE_BYTES = 2**20


async def backup(database: Database) -> AsyncIterator[pb.BackupPiece]:
    with await asyncio.shield(_snapshot(database)) as file:
        total = os.fstat(file.fileno()).st_size
        while data := await asyncio.to_thread(file.read, _PIECE_BYTES):
            yield pb.BackupPiece(data=data, total_bytes=total)


async def _snapshot(database: Database) -> BinaryIO:
    """A copy with no name, so that nothing is left of it however the call ends."""
    path = versions.backup_path(database.path, "sending")
    async with database.upkeep:
        await database.read(partial(versions.copy_store, target=path))
        try:
            return path.open("rb")
        finally:
            path.unlink()


async def restore_in_use(
    database: Database, turns_paused: AbstractAsyncContextManager[None], request: pb.RestoreRequest
) -> pb.RestoreResponse:
    async with database.upkeep:
        # Checked before any turn is disturbed.
        response = await _stage(database, request.path, validate_only=True)
        if request.validate_only:
            return response
        async with turns_paused:
            response = await _stage(database, request.path, validate_only=False)
            await database.reopen()
        return _completed(response, database)


async def restore_unopened(database: Database, request: pb.RestoreRequest) -> pb.RestoreResponse:
    response = await _stage(database, request.path, validate_only=request.validate_only)
    if request.validate_only:
        return response
    try:
        await database.open()
    finally:
        await database.close()
    return _completed(response, database)


async def _stage(database: Database, path: str, *, validate_only: bool) -> pb.RestoreResponse:
    if not Path(path).is_absolute():
        raise PennyError(Reason.INVALID_INPUT, "path must be absolute.", field="path")
    found = await asyncio.to_thread(restoring.stage, Path(path), database.path, validate_only=validate_only)
    return pb.RestoreResponse(conversations=found.conversations, turns=found.turns, last_used_at_ms=found.last_used_ms)


def _completed(response: pb.RestoreResponse, database: Database) -> pb.RestoreResponse:
    response.kept_path = str(database.kept or "")
    response.carried_micros, response.carried_request_ids = database.carried.micros, database.carried.request_ids
    response.notices.extend(notice.text for notice in database.notices)
    database.notices.clear()
    if earlier := [path.name for path in kept_copies(database.path) if path != database.kept]:
        response.notices.append(f"stores that were replaced earlier are kept there too: {', '.join(earlier)}.")
    if database.kept is None:
        response.notices.append(
            "there was no store, so its spending and request ids since the backup were not carried over: that money "
            "can be spent again, and those ids can generate again."
        )
    return response
