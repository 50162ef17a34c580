"""Turns the daemon's records into the RPC's messages, and back."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from penny.errors import Fix, PennyError, Reason, known_fix
from penny.model.events import Accepted, Ending, Event, Outcome, State, Usage
from penny.model.parts import Reasoning, Text, typed_text
from penny.model.requests import Ask, Retry, TurnRequest
from penny.store.conversations import Conversation
from penny.store.parts import Content
from penny.store.pins import Pin
from penny.store.turns import Turn
from penny.v1 import assistant_pb2 as pb


def read_submit(request: pb.SubmitRequest, caller: str) -> TurnRequest:
    is_retry = request.retry or bool(request.retry_of)
    if is_retry and (request.text or request.attachments):
        raise PennyError(Reason.INVALID_INPUT, "a retry repeats an earlier turn, so it takes no text.", field="text")
    return TurnRequest(
        request_id=request.request_id,
        input=Retry(request.retry_of, request.retry)
        if is_retry
        else Ask(read_question(request.attachments, request.text)),
        conversation=request.conversation,
        continue_last=request.continue_last,
        new_conversation_id=request.new_conversation_id,
        profile=request.profile,
        system=request.system if request.HasField("system") else None,
        json_schema=request.json_schema,
        options=tuple(request.options),
        max_cost_micros=request.max_cost_micros if request.HasField("max_cost_micros") else None,
        caller=caller,
    )


def read_question(attachments: Iterable[pb.Attachment], text: str) -> tuple[Text, ...]:
    parts = [Text(attachment.text, attachment.name) for attachment in attachments]
    if not all(part.source for part in parts):
        raise PennyError(Reason.INVALID_INPUT, "an attachment needs a name, or - for piped text.", field="attachments")
    return *parts, Text(text)


def read_accepted(message: pb.Accepted) -> Accepted:
    fields: dict[str, Any] = {name: getattr(message, name) for name in Accepted.__struct_fields__}
    fields["notices"] = tuple(message.notices)
    fields["notice_fixes"] = tuple(map(_read_fix, message.notice_fixes))
    return Accepted(**fields)


def _read_fix(message: pb.Fix) -> Fix:
    return known_fix(message.action, message.target)


def read_outcome(message: pb.Outcome) -> Outcome:
    usage = Usage(*(getattr(message.usage, name) for name in Usage.__struct_fields__))
    return Outcome(
        Ending(State(message.state), message.reason, message.message, _read_fix(message.fix)),
        usage=usage if message.HasField("usage") else None,
        cost_micros=message.cost_micros if message.HasField("cost_micros") else None,
        overrun=message.overrun,
        duration_ms=message.duration_ms if message.HasField("duration_ms") else None,
    )


def event(seq: int, given: Event) -> pb.Event:
    match given:
        case Text():
            return pb.Event(seq=seq, output=pb.Delta(text=given.text))
        case Reasoning():
            return pb.Event(seq=seq, reasoning=pb.Delta(text=given.text))
        case Accepted():
            return pb.Event(seq=seq, accepted=accepted(given))
        case Outcome():
            return pb.Event(seq=seq, outcome=outcome(given))


def accepted(given: Accepted) -> pb.Accepted:
    fields = asdict(given)
    fields["notice_fixes"] = [each._asdict() for each in given.notice_fixes]
    return pb.Accepted(**fields)


def outcome(given: Outcome) -> pb.Outcome:
    return pb.Outcome(
        state=state(given.ending.state),
        reason=given.ending.reason,
        message=given.ending.message,
        fix=fix(given.ending.fix),
        usage=pb.Usage(**asdict(given.usage)) if given.usage else None,
        cost_micros=given.cost_micros,
        overrun=given.overrun,
        duration_ms=given.duration_ms,
    )


def fix(given: Fix) -> pb.Fix | None:
    return pb.Fix(action=given.action, target=given.target) if given.action else None


def state(number: int) -> pb.State.ValueType:
    return pb.State.ValueType(int(number))


def conversation(given: Conversation) -> pb.Conversation:
    return pb.Conversation(
        id=given.id,
        name=given.name or "",
        title=given.title,
        profile=given.profile,
        created_at_ms=given.created_ms,
        updated_at_ms=given.updated_ms,
        turn_count=given.turn_count,
        state=state(given.last_state),
        system=given.system,
        ancestors=given.ancestors.split(),
        origin=given.origin or "",
    )


def turn(given: Turn, content: Content) -> pb.Turn:
    attachments = [pb.Attachment(name=part.source, text=part.text) for part in content.question if part.source]
    return pb.Turn(
        number=given.number,
        request_id=given.request_id or "",
        text=content.question_text,
        question=pb.Question(attachments=attachments, text=typed_text(content.question)) if attachments else None,
        answer=content.answer,
        reasoning=content.reasoning,
        state=state(given.state),
        outcome=outcome(given.outcome) if given.outcome else None,
        profile=given.profile,
        model=given.model,
        created_at_ms=given.created_ms,
        replaced=given.replaced,
        first_attempt=given.first_attempt or 0,
        json_schema=given.json_schema,
    )


def pin(given: Pin) -> pb.Pin:
    return pb.Pin(id=given.key, text=given.text, is_global=given.is_global, turn=given.turn)
