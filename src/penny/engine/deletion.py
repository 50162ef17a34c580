"""Deletes conversations, so that their text is gone from the disk even if the client or the daemon dies meanwhile."""

import asyncio
from functools import partial

import structlog

from penny.core.validation import check_name
from penny.engine.turns import Turns
from penny.engine.workspace import Workspace
from penny.errors import PennyError, Reason
from penny.store import conversations, erasure, flags, pins, turns
from penny.store.connection import Db
from penny.store.database import Database
from penny.v1 import assistant_pb2 as pb

_READER_POLL_S = 0.05

log = structlog.get_logger()


async def delete(
    workspace: Workspace, running: Turns, request: pb.DeleteConversationRequest
) -> pb.DeleteConversationResponse:
    check_name("conversation", request.conversation, required=True)
    return await asyncio.shield(_delete(workspace.database, running, request.conversation))


async def scrub(database: Database) -> None:
    """Rewrite the files, if text was deleted since they last were. Deletes that queue here share one rewrite."""
    async with database.upkeep:
        if not await database.read(lambda db: flags.is_set(db, flags.SCRUB_NEEDED)):
            return
        try:
            await database.maintain(partial(erasure.rewrite, path=database.path))
            while not await database.maintain(erasure.empty_log):
                await asyncio.sleep(_READER_POLL_S)
            await database.write(lambda db: flags.clear(db, flags.SCRUB_NEEDED))
        except PennyError as error:
            cause = f"it is deleted, but traces may stay in the files until the daemon next starts: {error.message}"
            raise PennyError(error.reason, cause) from error


async def finish_interrupted_delete(database: Database) -> None:
    try:
        await scrub(database)
    except PennyError as error:  # A full disk should not also lock the owner out.
        log.error("scrub failed", exc_info=error)


async def _delete(database: Database, running: Turns, id_or_name: str) -> pb.DeleteConversationResponse:
    while True:
        # Not during a scrub, whose end would clear the flag that this sets.
        async with database.upkeep:
            result = await database.write(partial(_erase, id_or_name=id_or_name))
        if not isinstance(result, str):
            break
        try:
            await running.stop(result)
        except PennyError as error:
            if error.reason != Reason.NOT_FOUND:
                raise
    await scrub(database)
    return result


def _erase(db: Db, id_or_name: str) -> pb.DeleteConversationResponse | str:
    """Or the id of the request that must be stopped first."""
    conversation = conversations.require(db, id_or_name)
    if conversation.last_state == pb.RUNNING:
        return turns.by_number(db, conversation.key, conversation.turn_count).request_id or ""
    survivors = [pin for pin in pins.active(db, 0) if pin.conversation == conversation.key]
    erasure.erase_rows(db, conversation.key)
    return pb.DeleteConversationResponse(
        deleted=conversation.message(),
        forks=[fork.message() for fork in conversations.forks_of(db, conversation)],
        global_pins=[pin.message() for pin in survivors],
    )
