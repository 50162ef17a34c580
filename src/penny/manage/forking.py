"""Copies conversations."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from penny.errors import PennyError, Reason
from penny.manage import messages
from penny.model.events import State
from penny.store import conversations, erasure, history, parts, pins, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.database import Database
from penny.text import check_name
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

# Running turns commit between these.
_TURNS_PER_JOB = 100
# Request ids and prompts stay with the originals. A retry that is copied too replaces its attempt anew.
_UNLINKED: dict[str, Any] = dict.fromkeys(("request_id", "fingerprint", "accepted", "preamble", "recipe"))


async def fork(resources: Resources, request: pb.ForkConversationRequest) -> pb.Conversation:
    check_name("conversation", request.conversation, required=True)
    check_name("name", request.name)
    check_name("request_id", request.request_id)
    return await asyncio.shield(_fork(resources, request))


async def _fork(resources: Resources, request: pb.ForkConversationRequest) -> pb.Conversation:
    """The copy grows as a draft. One that a failure leaves behind goes now, with its source, or at the next start."""
    database = resources.database
    copy, last = await database.write(partial(_begin, request, resources.now_ms()))
    try:
        while copy.is_draft:
            copy = await _copy_more(database, request, copy, last)
    except PennyError:
        with suppress(PennyError):
            await database.write(partial(erasure.erase_drafts, involving=copy.id))
        raise
    resources.indexer.wake()
    return messages.conversation(copy)


async def _copy_more(
    database: Database, request: pb.ForkConversationRequest, copy: Conversation, last: int
) -> Conversation:
    rows = await database.read(partial(_next_long_turn, copy, last))
    if not rows:
        return await database.write(partial(_go_on, request, copy, last))
    async with parts.written_ahead(database, rows) as key:
        return await database.write(partial(_go_on, request, copy, last, next_key=key))


def _next_long_turn(copy: Conversation, last: int, db: Db) -> list[parts.Row]:
    """The next turn's parts, if they are too long for one commit."""
    turn = turns.by_number(db, _source(db, copy).key, copy.turn_count + 1) if copy.turn_count < last else None
    return list(turns.content(db, turn).rows()) if turn and turn.chars > parts.COMMIT_CHARS else []


def _source(db: Db, copy: Conversation) -> Conversation:
    return conversations.require(db, copy.ancestors.split()[-1])


def _origin(request: pb.ForkConversationRequest) -> str | None:
    return f"fork:{request.request_id}" if request.request_id else None


def _made_before(db: Db, request: pb.ForkConversationRequest) -> Conversation | None:
    origin = _origin(request)
    return conversations.by_origin(db, origin) if origin else None


def _begin(request: pb.ForkConversationRequest, now_ms: int, db: Db) -> tuple[Conversation, int]:
    """The copy so far, and the last turn that it is to have."""
    if copy := _made_before(db, request):
        return copy, 0
    source = conversations.require(db, request.conversation)
    conversations.check_name_free(db, request.name)
    last = source.ended_turns
    if request.HasField("turn"):
        if turns.by_number(db, source.key, request.turn).state == State.RUNNING:
            raise PennyError(Reason.CONVERSATION_BUSY, f"turn {request.turn} is still running. Fork at an earlier one.")
        last = request.turn
    draft = Conversation(
        title=source.title,
        profile=source.profile,
        system=source.system,
        created_ms=now_ms,
        updated_ms=now_ms,
        ancestors=f"{source.ancestors} {source.id}".strip(),
        is_draft=True,
    )
    copy = conversations.create(db, draft)
    for pin in pins.active(db, source.key):
        if not pin.is_global and pin.turn <= last:
            pins.add(db, copy.key, pin.text, is_global=False, turn=pin.turn)
    return _go_on(request, copy, last, db), last


def _go_on(
    request: pb.ForkConversationRequest, copy: Conversation, last: int, db: Db, next_key: int = 0
) -> Conversation:
    """`next_key` is the next turn's, if its parts were written ahead."""
    source = _source(db, copy)
    if all(draft.id != copy.id for draft in conversations.drafts(db)):
        raise PennyError(Reason.NOT_FOUND, "the store was restored while the fork was being made. Fork again.")
    chars = 0
    for turn in list(turns.between(db, source.key, copy.turn_count + 1, min(last, copy.turn_count + _TURNS_PER_JOB))):
        chars += 0 if next_key else turn.chars
        if chars > parts.COMMIT_CHARS:
            break
        as_turn = turn._replace(key=next_key, conversation=copy.key, replaced=False, **_UNLINKED)
        copy, next_key = history.absorb(db, copy, turns.copy(db, turn, as_turn)), 0
    conversations.save(db, copy)
    if copy.turn_count < last:
        return copy
    if twin := _made_before(db, request):
        erasure.erase_rows(db, copy.key)
        return twin
    return conversations.rename(db, conversations.publish(db, copy, _origin(request)), request.name)
