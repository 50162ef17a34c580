"""Copies and names conversations."""

import asyncio
from functools import partial
from typing import Any

from penny.core.validation import check_name
from penny.engine.workspace import Workspace
from penny.errors import PennyError, Reason
from penny.store import conversations, flags, history, pins, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.v1 import assistant_pb2 as pb

# Running turns commit between these.
_TURNS_PER_JOB = 100
# Request ids and holds stay with the originals. A retry that is copied too replaces its attempt anew.
_UNLINKED: dict[str, Any] = dict.fromkeys(("request_id", "hold", "fingerprint", "accepted", "frame", "recipe"))


async def fork(workspace: Workspace, request: pb.ForkConversationRequest) -> pb.Conversation:
    check_name("conversation", request.conversation, required=True)
    check_name("name", request.name)
    check_name("request_id", request.request_id)
    return await asyncio.shield(_fork(workspace, request))


async def rename(workspace: Workspace, request: pb.RenameConversationRequest) -> pb.Conversation:
    check_name("conversation", request.conversation, required=True)
    check_name("name", request.name)

    def write(db: Db) -> pb.Conversation:
        return conversations.rename(db, conversations.require(db, request.conversation), request.name).message()

    return await workspace.database.write(write)


async def _fork(workspace: Workspace, request: pb.ForkConversationRequest) -> pb.Conversation:
    copy, last = await workspace.database.write(partial(_begin, request, workspace.now_ms()))
    while copy.turn_count < last:
        copy, last = await workspace.database.write(partial(_go_on, copy.id, last))
    return copy.message()


def _begin(request: pb.ForkConversationRequest, now_ms: int, db: Db) -> tuple[Conversation, int]:
    """The copy so far, and the last turn that it is to have."""
    origin = f"fork:{request.request_id}" if request.request_id else None
    copy = conversations.by_origin(db, origin) if origin else None
    if copy and not flags.is_set(db, flags.unfinished_fork(copy.id)):
        return copy, 0
    source = conversations.require(db, request.conversation)
    last = source.turn_count - (source.last_state == pb.RUNNING)
    if request.HasField("turn"):
        if turns.by_number(db, source.key, request.turn).state == pb.RUNNING:
            raise PennyError(Reason.CONVERSATION_BUSY, f"turn {request.turn} is still running. Fork at an earlier one.")
        last = request.turn
    if copy is None:
        draft = Conversation(
            title=source.title,
            profile=source.profile,
            system=source.system,
            created_ms=now_ms,
            updated_ms=now_ms,
            origin=origin,
            ancestors=f"{source.ancestors} {source.id}".strip(),
        )
        copy = conversations.rename(db, conversations.create(db, draft), request.name)
        flags.put(db, flags.unfinished_fork(copy.id))
        for pin in pins.active(db, source.key):
            if not pin.is_global and pin.turn <= last:
                pins.add(db, copy.key, pin.text, is_global=False, turn=pin.turn)
    return _go_on(copy.id, last, db)


def _go_on(copy_id: str, last: int, db: Db) -> tuple[Conversation, int]:
    copy = conversations.require(db, copy_id)
    source = conversations.require(db, copy.ancestors.split()[-1])
    if copy.turn_count and turns.by_number(db, copy.key, copy.turn_count).request_id:
        raise PennyError(Reason.CONVERSATION_BUSY, f"the fork {copy.id} was given a turn before it was whole.")
    for turn in list(turns.between(db, source.key, copy.turn_count + 1, min(last, copy.turn_count + _TURNS_PER_JOB))):
        copy = history.append(db, copy, turn._replace(replaced=False, **_UNLINKED))
    conversations.save(db, copy)
    if copy.turn_count >= last:
        flags.clear(db, flags.unfinished_fork(copy.id))
    return copy, last
