"""Takes history in, and sends copies of the store out."""

import asyncio
import os
from collections.abc import AsyncIterator
from functools import partial
from typing import BinaryIO

import msgspec

from penny.errors import PennyError, Reason
from penny.manage.pins import check_pins_fit
from penny.model.events import Packed
from penny.providers.resolve.routes import when_ready
from penny.schemas.checks import check_schema
from penny.store import conversations, history, pins, turns, versions
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.database import Database
from penny.store.turns import Turn
from penny.text import check_name, check_text
from penny.turns.resources import Workspace
from penny.v1 import assistant_pb2 as pb

_PIECE_BYTES = 2**20
_ENDED = (pb.COMPLETED, pb.TRUNCATED, pb.FAILED, pb.STOPPED, pb.INTERRUPTED)
# The year 9999: later times cannot be shown as dates.
_MAX_TIME_MS = 253_370_000_000_000


async def add(workspace: Workspace, request: pb.ImportRequest) -> pb.ImportResponse:
    """Each part is a job of its own, so a bad one is undone alone. They share a commit."""
    refusals = await _refused_schemas(request)

    async def write(part: pb.ImportPart) -> pb.ImportResult:
        for turn in part.turns if refusals else ():
            if turn.json_schema in refusals:
                raise refusals[turn.json_schema]
        return await when_ready(partial(workspace.database.write, partial(_add_part, workspace, part)))

    writes = [write(part) for part in request.parts]
    response = pb.ImportResponse()
    for result in await asyncio.gather(*writes, return_exceptions=True):
        if isinstance(result, PennyError) and result.reason != Reason.STORE_FAULT:
            result = pb.ImportResult(skipped=result.message)
        if isinstance(result, BaseException):
            raise result
        response.results.append(result)
    return response


async def _refused_schemas(request: pb.ImportRequest) -> dict[str, PennyError]:
    """Checked before any part is written, so that the parts keep their order."""
    refusals = {}
    for text in {turn.json_schema for part in request.parts for turn in part.turns} - {""}:
        try:
            await check_schema(text)
        except PennyError as error:
            refusals[text] = error
    return refusals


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


def _add_part(workspace: Workspace, part: pb.ImportPart, db: Db) -> pb.ImportResult:
    result, conversation = pb.ImportResult(), Conversation()
    if part.HasField("conversation"):
        conversation = _find_or_create(db, part.conversation, result)
        for turn in part.turns:
            conversation = _add_turn(db, conversation, turn, result)
        if result.added_turns:
            updated_ms = max(conversation.updated_ms, _time(part.conversation.updated_at_ms))
            conversations.save(db, conversation._replace(updated_ms=updated_ms))
    for pin in part.pins:
        check_text("a pin", pin.text, required=True)
        if pins.was_removed(db, conversation.key, pin.text):
            result.notices.append("a pin that you removed stays removed")
        else:
            pins.add(db, conversation.key, pin.text, is_global=not conversation.key, turn=pin.turn)
    if part.pins and not conversation.key:  # One that is too large would block every conversation.
        check_pins_fit(db, workspace, conversation, is_global=True)
    return result


def _find_or_create(db: Db, given: pb.Conversation, result: pb.ImportResult) -> Conversation:
    for field in ("id", "name", "profile", "origin"):
        check_name(field, getattr(given, field))
    check_name("id or origin", given.id or given.origin, required=True)
    check_text("system", given.system)
    same_id = conversations.find(db, given.id)
    if found := same_id if same_id and same_id.id == given.id else conversations.by_origin(db, given.origin):
        return found
    if same_id:
        raise PennyError(Reason.INVALID_INPUT, f"its id is the name of conversation {same_id.id}. Rename that one.")
    name = given.name or None
    if name and conversations.find(db, name):
        result.notices.append(f"the name '{name}' is taken, so it has none")
        name = None
    result.created = True
    draft = Conversation(
        id=given.id,
        name=name,
        title=conversations.title_of(given.title),
        profile=given.profile,
        created_ms=_time(given.created_at_ms),
        updated_ms=_time(given.updated_at_ms),
        origin=given.origin or None,
        ancestors=" ".join(given.ancestors),
        system=given.system if given.HasField("system") else None,
    )
    return conversations.create(db, draft)


def _add_turn(db: Db, conversation: Conversation, given: pb.Turn, result: pb.ImportResult) -> Conversation:
    if 0 < given.number <= conversation.turn_count:
        stored = turns.by_number(db, conversation.key, given.number)
        if (stored.text, stored.answer) != (given.text, given.answer):
            raise PennyError(Reason.INVALID_INPUT, f"turn {given.number} differs from the one that is stored.")
        return conversation
    if conversation.last_state == pb.RUNNING:
        raise PennyError(Reason.CONVERSATION_BUSY, "it is answering now. Import it again afterwards.")
    if given.number != conversation.turn_count + 1:
        raise PennyError(Reason.INVALID_INPUT, f"turn {conversation.turn_count + 1} is missing.")
    turn = _checked(given)
    if turn.request_id and turns.is_stored(db, turn.request_id):
        result.notices.append(f"request id '{turn.request_id}' is taken, so turn {turn.number} has none")
        turn = turn._replace(request_id=None, accepted=None, fingerprint=None)
    result.added_turns += 1
    return history.append(
        db, conversation._replace(title=conversation.title or conversations.title_of(turn.text)), turn
    )


def _checked(given: pb.Turn) -> Turn:
    where = f"turn {given.number}"
    check_text(f"the text of {where}", given.text, required=True)
    for field in ("answer", "reasoning", "json_schema"):
        check_text(f"the {field} of {where}", getattr(given, field))
    for field in ("request_id", "profile", "model"):
        check_name(f"the {field} of {where}", getattr(given, field))
    if given.state not in _ENDED or (given.HasField("outcome") and given.outcome.state != given.state):
        raise PennyError(Reason.INVALID_INPUT, f"{where} has no final state.")
    outcome = given.outcome if given.HasField("outcome") else pb.Outcome(state=given.state)
    turn = Turn(
        conversation=0,
        number=given.number,
        text=given.text,
        created_ms=_time(given.created_at_ms),
        profile=given.profile,
        model=given.model,
        state=given.state,
        replaced=given.replaced,
        first_attempt=given.first_attempt or None,
        json_schema=given.json_schema,
        outcome=outcome.SerializeToString(),
        answer=given.answer,
        reasoning=given.reasoning,
    )
    return _replayable(turn, given) if given.request_id else turn


def _replayable(turn: Turn, given: pb.Turn) -> Turn:
    replay = given.replay
    packed = Packed(given.answer, given.reasoning, msgspec.msgpack.encode(list(replay.cuts)))
    try:
        fingerprint = bytes.fromhex(replay.fingerprint)
    except ValueError:
        fingerprint = b""
    if not fingerprint or replay.accepted.request_id != given.request_id or Packed.of(list(packed.deltas())) != packed:
        raise PennyError(Reason.INVALID_INPUT, f"turn {given.number} does not match its replay data.")
    return turn._replace(
        request_id=given.request_id,
        accepted=replay.accepted.SerializeToString(),
        fingerprint=fingerprint,
        cuts=packed.cuts,
    )


def _time(ms: int) -> int:
    return ms if 0 <= ms <= _MAX_TIME_MS else 0
