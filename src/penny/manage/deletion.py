"""Deletes conversations, so that their text is gone from the disk even if the client or the daemon dies meanwhile."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import structlog

from penny.errors import PennyError, Reason
from penny.manage import messages
from penny.model.events import Notice
from penny.store import conversations, erasure, files, flags, parts, pins, turns, versions
from penny.store.connection import Db
from penny.store.database import Database
from penny.text import check_name
from penny.turns.driver import Turns
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

_READER_POLL_S, _READER_PATIENCE_S = 0.05, 3
_FIRST_RETRY_S, _LAST_RETRY_S = 1, 30

log = structlog.get_logger()

_retries: dict[Database, asyncio.Task[None]] = {}


async def delete(
    resources: Resources, running: Turns, request: pb.DeleteConversationRequest
) -> pb.DeleteConversationResponse:
    check_name("conversation", request.conversation, required=True)
    return await asyncio.shield(_delete(resources.database, running, request.conversation))


async def scrub(database: Database) -> list[str]:
    """Rewrite the files, if text was deleted since they last were. Returns what is beyond its reach.

    Deletes that queue here share one rewrite. One that fails is tried again until it is done.
    """
    try:
        return await _scrub(database)
    except PennyError as error:
        if database not in _retries:
            _retries[database] = asyncio.create_task(_keep_trying(database))
        cause = f"it is deleted, but traces are still in the files, and Penny keeps trying: {error.message}"
        raise PennyError(error.reason, cause, error.fix) from error


async def finish_interrupted_work(database: Database) -> None:
    try:
        if await database.read(conversations.drafts):
            await database.write(erasure.erase_drafts)
        if await database.read(parts.reserved):
            await database.write(erasure.erase_unclaimed)
        database.notices += map(Notice, await scrub(database))
    except PennyError as error:  # A full disk should not also lock the owner out.
        log.error("scrub failed", exc_info=error)


async def _keep_trying(database: Database) -> None:
    wait_s = _FIRST_RETRY_S
    while database in _retries:
        await asyncio.sleep(wait_s)
        wait_s = min(wait_s * 2, _LAST_RETRY_S)
        with suppress(PennyError):
            database.notices += map(Notice, await _scrub(database))
            del _retries[database]


async def _scrub(database: Database) -> list[str]:
    async with database.upkeep:
        if not await database.read(lambda db: flags.is_set(db, flags.SCRUB_NEEDED)):
            return []
        for backup in (*versions.own_backups(database.path), *files.stray_logs(database.path)):
            backup.unlink(missing_ok=True)
        # First, because a rewrite while another program reads would only add the whole store to the log.
        await _empty_log(database)
        await database.maintain(erasure.rewrite)
        await _empty_log(database)
        ids = await database.read(lambda db: flags.starting(db, flags.ERASE_FROM_COPIES))
        copies = files.kept_copies(database.path) if ids else []
        damaged = [copy for copy in copies if not await asyncio.to_thread(erasure.erase_from_copy, copy, ids)]
        done = [flags.SCRUB_NEEDED, *(flags.ERASE_FROM_COPIES + each for each in ids)]
        await database.write(lambda db: flags.clear(db, *done))
        return [f"the kept copy {copy} is damaged, so it may still hold the text." for copy in damaged]


async def _empty_log(database: Database) -> None:
    deadline = time.monotonic() + _READER_PATIENCE_S
    while not await database.maintain(erasure.empty_log):
        if time.monotonic() > deadline:
            raise PennyError(
                Reason.STORE_FAULT, f"{database.path} is being read. If another program has it open, close that."
            )
        await asyncio.sleep(_READER_POLL_S)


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
    result.notices.extend(await scrub(database))
    return result


def _erase(db: Db, id_or_name: str) -> pb.DeleteConversationResponse | str:
    """Or the id of the request that must be stopped first."""
    conversation = conversations.require(db, id_or_name)
    if conversation.is_busy:
        return turns.by_number(db, conversation.key, conversation.turn_count).request_id or ""
    survivors = [pin for pin in pins.active(db, 0) if pin.conversation == conversation.key]
    erasure.erase_rows(db, conversation.key)
    erasure.erase_drafts(db, involving=conversation.id)
    flags.put(db, flags.ERASE_FROM_COPIES + conversation.id)
    return pb.DeleteConversationResponse(
        deleted=messages.conversation(conversation),
        forks=[messages.conversation(fork) for fork in conversations.forks_of(db, conversation)],
        global_pins=[messages.pin(pin) for pin in survivors],
    )
