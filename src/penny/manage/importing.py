"""Takes in history from elsewhere."""

import asyncio
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

from penny.errors import PennyError, Reason
from penny.manage import messages
from penny.manage.pins import check_pins_fit, routes_to_fit
from penny.model.events import State
from penny.model.parts import Output, Text, as_text, subject
from penny.model.requests import check_question
from penny.providers.resolve.routes import Route
from penny.schemas.checks import check_schema
from penny.store import conversations, history, pins, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation, title_of
from penny.store.database import Database
from penny.store.parts import COMMIT_CHARS, Content, written_ahead
from penny.store.turns import Turn
from penny.text import check_name, check_text
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

_ENDED = {state.value for state in State} - {State.RUNNING}
# Storing a turn costs about as much as storing this many more characters.
_TURN_CHARS = 5000
# The year 9999: later times cannot be shown as dates.
_MAX_TIME_MS = 253_370_000_000_000


class _Arrival(NamedTuple):
    """A turn that has been checked, but has no conversation yet."""

    turn: Turn
    question: tuple[Text, ...]
    output: Output

    @property
    def weight(self) -> int:
        return _TURN_CHARS + self.turn.chars


class _Stretch(NamedTuple):
    """As much of a part as one commit takes. The last has its pins."""

    # The part's, in the request.
    place: int
    part: pb.ImportPart
    arrivals: list[_Arrival]
    has_pins: bool = False
    refusal: PennyError | None = None

    @property
    def weight(self) -> int:
        return sum((arrival.weight for arrival in self.arrivals), _TURN_CHARS)


_Weighed = TypeVar("_Weighed", _Arrival, _Stretch)


async def add(resources: Resources, request: pb.ImportRequest) -> pb.ImportResponse:
    """Everything is checked first. Then each stretch is a job of its own, so a bad part is undone alone."""
    refusals = await _refused_schemas(request)
    stretches = await asyncio.to_thread(
        lambda: [each for place, part in enumerate(request.parts) for each in _stretches(place, part, refusals)]
    )
    has_global_pins = any(part.pins and not part.HasField("conversation") for part in request.parts)
    routes = await routes_to_fit(resources, None) if has_global_pins else []
    response = pb.ImportResponse(results=[pb.ImportResult() for _ in request.parts])
    for batch in _batches(stretches):
        wanted = [stretch for stretch in batch if not response.results[stretch.place].skipped]
        writes = [_store(resources.database, stretch, routes) for stretch in wanted]
        for stretch, done in zip(wanted, await asyncio.gather(*writes, return_exceptions=True), strict=True):
            if isinstance(done, PennyError) and done.reason != Reason.STORE_FAULT:
                done = pb.ImportResult(skipped=done.message, fix=messages.fix(done.fix))
            if isinstance(done, BaseException):
                raise done
            result = response.results[stretch.place]
            done.added_turns += result.added_turns
            result.MergeFrom(done)
    await resources.indexer.catch_up()  # Or a long import would leave a backlog for the next search to wait on.
    return response


async def _store(database: Database, stretch: _Stretch, routes: list[Route]) -> pb.ImportResult:
    """A turn that is too long for one commit is always alone in its stretch."""
    if not stretch.arrivals or stretch.arrivals[0].turn.chars <= COMMIT_CHARS:
        return await database.write(partial(_add_stretch, stretch, routes))
    ((turn, question, output),) = stretch.arrivals
    async with written_ahead(database, Content.having(question, output).rows()) as key:
        keyed = stretch._replace(arrivals=[_Arrival(turn._replace(key=key), question, output)])
        return await database.write(partial(_add_stretch, keyed, routes))


def _stretches(place: int, part: pb.ImportPart, refused_schemas: dict[str, PennyError]) -> list[_Stretch]:
    try:
        for turn in part.turns:
            if turn.json_schema in refused_schemas:
                raise refused_schemas[turn.json_schema]
        for earlier, later in pairwise(part.turns):
            if later.number > earlier.number + 1:
                raise PennyError(Reason.INVALID_INPUT, f"turn {earlier.number + 1} is missing.")
        runs = list(_batches([_checked(turn) for turn in part.turns])) or [[]]
    except PennyError as error:
        return [_Stretch(place, part, [], refusal=error)]
    return [_Stretch(place, part, run, has_pins=run is runs[-1]) for run in runs]


def _batches(items: Iterable[_Weighed]) -> Iterator[list[_Weighed]]:
    batch: list[_Weighed] = []
    weight = 0
    for item in items:
        if batch and weight + item.weight > COMMIT_CHARS:
            yield batch
            batch, weight = [], 0
        batch.append(item)
        weight += item.weight
    if batch:
        yield batch


async def _refused_schemas(request: pb.ImportRequest) -> dict[str, PennyError]:
    """Checked before any part is written, so that the parts keep their order."""
    refusals = {}
    for text in {turn.json_schema for part in request.parts for turn in part.turns} - {""}:
        try:
            await check_schema(text)
        except PennyError as error:
            refusals[text] = error
    return refusals


def _add_stretch(stretch: _Stretch, routes: list[Route], db: Db) -> pb.ImportResult:
    _, part, arrivals, has_pins, refusal = stretch
    if refusal:
        raise refusal
    result, conversation = pb.ImportResult(), Conversation()
    if part.HasField("conversation"):
        conversation = _find_or_create(db, part.conversation, result)
        for arrival in arrivals:
            conversation = _add_turn(db, conversation, arrival, result)
        if result.added_turns:
            updated_ms = max(conversation.updated_ms, _time(part.conversation.updated_at_ms))
            conversations.save(db, conversation._replace(updated_ms=updated_ms))
    for pin in part.pins if has_pins else ():
        check_text("a pin", pin.text, required=True)
        if pins.was_removed(db, conversation.key, pin.text):
            result.notices.append("a pin that you removed stays removed")
        else:
            pins.add(db, conversation.key, pin.text, is_global=not conversation.key, turn=pin.turn)
    if part.pins and not conversation.key:  # One that is too large would block every conversation.
        check_pins_fit(db, conversation, routes)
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
        title=title_of(given.title),
        profile=given.profile,
        created_ms=_time(given.created_at_ms),
        updated_ms=_time(given.updated_at_ms),
        origin=given.origin or None,
        ancestors=" ".join(given.ancestors),
        system=given.system if given.HasField("system") else None,
    )
    return conversations.create(db, draft)


def _add_turn(db: Db, conversation: Conversation, arrival: _Arrival, result: pb.ImportResult) -> Conversation:
    turn, question, output = arrival
    if 0 < turn.number <= conversation.turn_count:
        stored = turns.content(db, turns.by_number(db, conversation.key, turn.number))
        if (stored.question_text, stored.answer) != (as_text(question), output.answer):
            raise PennyError(Reason.INVALID_INPUT, f"turn {turn.number} differs from the one that is stored.")
        return conversation
    if conversation.is_busy:
        raise PennyError(Reason.CONVERSATION_BUSY, "it is answering now. Import it again afterwards.")
    if turn.number != conversation.turn_count + 1:
        raise PennyError(Reason.INVALID_INPUT, f"turn {conversation.turn_count + 1} is missing.")
    if turn.request_id and turns.is_stored(db, turn.request_id):
        result.notices.append(f"request id '{turn.request_id}' is taken, so turn {turn.number} has none")
        turn = turn._replace(request_id=None, accepted=None, fingerprint=None)
    result.added_turns += 1
    turn = turns.insert_ended(db, turn._replace(conversation=conversation.key), question, output)
    return history.absorb(db, conversation._replace(title=conversation.title or title_of(subject(question))), turn)


def _checked(given: pb.Turn) -> _Arrival:
    where, text = f"turn {given.number}", given.text
    question = messages.read_question(given.question.attachments, given.question.text)
    if as_text(question) != text:  # Then the text is all there is, or was edited since the export.
        question = (Text(text),)
    check_question(f"the text of {where}", question, required=True)
    output = Output(given.answer, given.reasoning, list(given.replay.cuts) if given.request_id else ())
    check_text(f"the answer of {where}", output.answer)
    check_text(f"the reasoning of {where}", output.reasoning)
    for field in ("request_id", "profile", "model"):
        check_name(f"the {field} of {where}", getattr(given, field))
    if given.state not in _ENDED or (given.HasField("outcome") and given.outcome.state != given.state):
        raise PennyError(Reason.INVALID_INPUT, f"{where} has no final state.")
    turn = Turn(
        conversation=0,
        number=given.number,
        created_ms=_time(given.created_at_ms),
        profile=given.profile,
        model=given.model,
        replaced=given.replaced,
        first_attempt=given.first_attempt or None,
        json_schema=given.json_schema,
        question_chars=len(text),
    )
    outcome = messages.read_outcome(given.outcome if given.HasField("outcome") else pb.Outcome(state=given.state))
    turn = turn.with_output(output).with_outcome(outcome)
    return _Arrival(_replayable(turn, given, output) if given.request_id else turn, question, output)


def _replayable(turn: Turn, given: pb.Turn, output: Output) -> Turn:
    replay = given.replay
    try:
        fingerprint = bytes.fromhex(replay.fingerprint)
    except ValueError:
        fingerprint = b""
    if not (fingerprint and replay.accepted.request_id == given.request_id and output.is_cut_whole):
        raise PennyError(Reason.INVALID_INPUT, f"turn {given.number} does not match its replay data.")
    return turn._replace(
        request_id=given.request_id, accepted=messages.read_accepted(replay.accepted), fingerprint=fingerprint
    )


def _time(ms: int) -> int:
    return ms if 0 <= ms <= _MAX_TIME_MS else 0
