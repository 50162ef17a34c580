"""Copies and names conversations."""

from typing import Any

from penny.core.validation import check_name, is_blank
from penny.engine.workspace import Workspace
from penny.errors import PennyError, Reason
from penny.store import conversations, history, pins, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.turns import Turn
from penny.v1 import assistant_pb2 as pb


async def fork(workspace: Workspace, request: pb.ForkConversationRequest) -> pb.Conversation:
    check_name("conversation", request.conversation, required=True)
    check_name("name", request.name)
    check_name("request_id", request.request_id)
    return (await workspace.database.write(lambda db: _fork(db, request, workspace.now_ms()))).message()


async def rename(workspace: Workspace, request: pb.RenameConversationRequest) -> pb.Conversation:
    check_name("conversation", request.conversation, required=True)
    check_name("name", request.name)

    def write(db: Db) -> pb.Conversation:
        return conversations.rename(db, conversations.require(db, request.conversation), request.name).message()

    return await workspace.database.write(write)


def _fork(db: Db, request: pb.ForkConversationRequest, now_ms: int) -> Conversation:
    origin = f"fork:{request.request_id}" if request.request_id else None
    if origin and (made := conversations.by_origin(db, origin)):
        return made
    source = conversations.require(db, request.conversation)
    last = source.turn_count - (source.last_state == pb.RUNNING)
    if request.HasField("turn"):
        if turns.by_number(db, source.key, request.turn).state == pb.RUNNING:
            raise PennyError(Reason.CONVERSATION_BUSY, f"turn {request.turn} is still running. Fork at an earlier one.")
        last = request.turn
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
    for turn in _as_they_stood(list(turns.between(db, source.key, 1, last))):
        copy = history.append(db, copy, turn)
    conversations.save(db, copy)
    for pin in pins.active(db, source.key):
        if not pin.is_global and pin.turn <= last:
            pins.add(db, copy.key, pin.text, is_global=False, turn=pin.turn)
    return copy


def _as_they_stood(originals: list[Turn]) -> list[Turn]:
    """A retry after the fork's last turn replaces nothing in it. Request ids and holds stay with the originals."""
    answered = {turn.first_attempt: turn.number for turn in originals if not is_blank(turn.answer)}
    unlinked: dict[str, Any] = dict.fromkeys(("request_id", "hold", "fingerprint", "accepted", "frame", "recipe"))
    return [
        turn._replace(replaced=answered.get(turn.first_attempt or turn.number, 0) > turn.number, **unlinked)
        for turn in originals
    ]
