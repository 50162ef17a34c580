"""Makes a backup the store, in a running daemon or in place of one that cannot start."""

import asyncio
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from penny.errors import PennyError, Reason
from penny.store import restoring
from penny.store.database import Database
from penny.v1 import assistant_pb2 as pb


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
    response.notices.extend(database.carried.gaps)
    if database.kept is None:
        response.notices.append(
            "there was no store, so its spending and request ids since the backup were not carried over: that money "
            "can be spent again, and those ids can generate again."
        )
    return response
