"""Deletes conversations, so that their text is gone from the disk even if the client or the daemon dies meanwhile."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog

from penny.errors import PennyError, Reason
from penny.manage import messages
from penny.model.events import Notice
from penny.store import conversations, erasure, files, flags, parts, pins, turns, versions
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.database import Database
from penny.text import check_name
from penny.turns.driver import Turns
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

_READER_POLL_S, _READER_PATIENCE_S = 0.05, 3
_FIRST_RETRY_S, _LAST_RETRY_S = 1, 30

_Choice = Callable[[Db], list[Conversation]]

log = structlog.get_logger()

_retries: dict[Database, asyncio.Task[None]] = {}


async def delete(
    resources: Resources, running: Turns, request: pb.DeleteConversationRequest
) -> pb.DeleteConversationResponse:
    check_name("conversation", request.conversation, required=True)
    (result,) = await asyncio.shield(
        _delete(resources.database, running, lambda db: [conversations.require(db, request.conversation)])
    )
    return result


async def delete_many(
    resources: Resources, running: Turns, request: pb.DeleteConversationsRequest
) -> pb.DeleteConversationsResponse:
    if [bool(request.conversations), request.HasField("used_before_ms"), bool(request.previewed)].count(True) != 1:
        raise PennyError(Reason.INVALID_INPUT, "give exactly one of conversations, used_before_ms and previewed.")
    for name in (*request.conversations, *(each.id for each in request.previewed)):
        check_name("conversation", name, required=True)
    choose = partial(_chosen, request=request)
    if request.dry_run:
        results = await resources.database.read(lambda db: _results(db, choose(db)))
    else:
        results = await asyncio.shield(_delete(resources.database, running, choose))
    for result in results:  # Thousands of system texts would not fit in one message.
        for conversation in (result.deleted, *result.forks):
            conversation.ClearField("system")
    return pb.DeleteConversationsResponse(results=results)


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


def _chosen(db: Db, request: pb.DeleteConversationsRequest) -> list[Conversation]:
    if request.HasField("used_before_ms"):
        return conversations.unused_since(db, request.used_before_ms)
    named = [conversations.require(db, name) for name in request.conversations]
    return list(dict.fromkeys(named or [_unchanged(db, seen) for seen in request.previewed]))


def _unchanged(db: Db, seen: pb.Conversation) -> Conversation:
    found = conversations.require(db, seen.id)
    if (found.updated_ms, found.turn_count) != (seen.updated_at_ms, seen.turn_count):
        raise PennyError(
            Reason.CONVERSATION_BUSY,
            f"'{found.name or found.id}' has been used since it was listed, so nothing was deleted. Try again.",
        )
    return found


async def _delete(database: Database, running: Turns, choose: _Choice) -> list[pb.DeleteConversationResponse]:
    while True:
        # Not during a scrub, whose end would clear the flag that this sets.
        async with database.upkeep:
            results, to_stop = await database.write(partial(_erase, choose=choose))
        if not to_stop:
            break
        await asyncio.gather(*(_stop(running, request_id) for request_id in to_stop))
    notices = await scrub(database)
    for result in results:
        result.notices.extend(notices)
    return results


async def _stop(running: Turns, request_id: str) -> None:
    try:
        await running.stop(request_id)
    except PennyError as error:
        if error.reason != Reason.NOT_FOUND:
            raise


def _erase(db: Db, choose: _Choice) -> tuple[list[pb.DeleteConversationResponse], list[str]]:
    """What was erased, or else the ids of the requests that must be stopped first."""
    chosen = choose(db)
    if busy := [each for each in chosen if each.is_busy]:
        return [], [turns.by_number(db, each.key, each.turn_count).request_id or "" for each in busy]
    results = _results(db, chosen)
    erasure.erase_rows(db, *(each.key for each in chosen))
    for each in chosen:
        erasure.erase_drafts(db, involving=each.id)
        flags.put(db, flags.ERASE_FROM_COPIES + each.id)
    return results, []


def _results(db: Db, chosen: list[Conversation]) -> list[pb.DeleteConversationResponse]:
    """Each conversation, with the copies of its text that outlive all of them."""
    results = {each.id: pb.DeleteConversationResponse(deleted=messages.conversation(each)) for each in chosen}
    for fork in conversations.forks(db):
        if fork.id not in results:
            for ancestor in results.keys() & fork.ancestors.split():
                results[ancestor].forks.append(messages.conversation(fork))
    ids = {each.key: each.id for each in chosen}
    for pin in pins.active(db, 0):
        if pin.conversation in ids:
            results[ids[pin.conversation]].global_pins.append(messages.pin(pin))
    return list(results.values())
