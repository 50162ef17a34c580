"""The transaction that admits a turn.

Its order is promised: known request id, enabled profile, free conversation, context, budget. A refusal raises, and
so stores nothing.
"""

import json
from typing import NamedTuple

from penny.budget.limits import admit_hold
from penny.config.loader import Config
from penny.errors import PennyError, Reason
from penny.ids import is_conversation_id
from penny.model.fingerprint import differing_fields, fingerprint
from penny.providers.embedded import models as local_models
from penny.providers.resolve.routes import Route
from penny.providers.wire.decoding import Call
from penny.store import conversations, flags, ledger, recipes, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.turns import Turn
from penny.text import check_name, check_text
from penny.turns.prepare import Plan, choose_conversation, choose_profile, plan_turn
from penny.turns.resources import Workspace
from penny.v1 import assistant_pb2 as pb

STARTER_NOTICE = (
    "This is a small starter model that runs on your machine, and it is often wrong. `penny setup` adds a stronger one."
)


class Admitted(NamedTuple):
    turn: Turn
    accepted: pb.Accepted
    hold: ledger.Hold
    call: Call


class _Question(NamedTuple):
    conversation: Conversation
    text: str
    json_schema: str
    first_attempt: int | None = None
    # The earlier attempt that a retry leaves out of its own context.
    replaces: Turn | None = None
    # The system text of the attempt that a retry repeats.
    system: str = ""


def check_request(request: pb.SubmitRequest) -> None:
    check_name("request_id", request.request_id, required=True)
    for field in ("conversation", "profile", "retry_of"):
        check_name(field, getattr(request, field))
    is_retry = request.retry or bool(request.retry_of)
    check_text("text", request.text, required=not is_retry)
    check_text("system", request.system)
    if is_retry and request.text:
        raise PennyError(Reason.INVALID_INPUT, "a retry repeats an earlier turn, so it takes no text.", field="text")
    if request.new_conversation_id and (
        is_retry or request.conversation or request.continue_last or not is_conversation_id(request.new_conversation_id)
    ):
        raise PennyError(
            Reason.INVALID_INPUT,
            "new_conversation_id must be twelve hexadecimal digits, with no other choice of conversation.",
            field="new_conversation_id",
        )


def find_same_request(db: Db, request: pb.SubmitRequest) -> Turn | None:
    turn = turns.find(db, request.request_id)
    if turn and (fields := differing_fields(turn.fingerprint or b"", turn.text, request)):
        raise PennyError(
            Reason.REQUEST_CONFLICT,
            f"request id '{request.request_id}' was already used with a different {' and '.join(fields)}. "
            "Use a new id, or `penny replay` to see its answer.",
            field=fields[0],
            fields=",".join(fields),
        )
    return turn


def admit(db: Db, workspace: Workspace, request: pb.SubmitRequest, caller: str, is_closing: bool) -> Admitted | Turn:
    """Returns the stored turn if the request id is known."""
    result = find_same_request(db, request) or _admit_new(db, workspace, request, caller, is_closing)
    conversations.mark_last_used(db, caller, request.request_id)
    return result


def _admit_new(db: Db, workspace: Workspace, request: pb.SubmitRequest, caller: str, is_closing: bool) -> Admitted:
    if is_closing:
        raise PennyError(Reason.SHUTTING_DOWN, "the daemon is shutting down. Ask again in a few seconds.")
    if request.after_seq:
        raise PennyError(Reason.BAD_CURSOR, f"request '{request.request_id}' is new, so after_seq must be 0.")
    now_ms, config = workspace.now_ms(), workspace.config.current()
    question = _question(db, config, request, caller)
    conversation = question.conversation
    if request.HasField("system"):
        conversation = conversation._replace(system=request.system)

    profile = choose_profile(config, request.profile, conversation)
    route, key = workspace.router.route(profile, now_ms), workspace.router.key(profile)
    is_embedded = profile.settings.protocol == "local"
    if is_embedded:
        local_models.check_available(profile.settings.model)
    _check_free(db, conversation, config)
    kept_system = "" if request.HasField("system") else question.system
    asked_in = conversation._replace(system=kept_system) if kept_system else conversation
    plan = plan_turn(db, asked_in, route, question.text, question.json_schema, question.replaces)
    today = ledger.today(db, now_ms, remember=True)
    scope = config.scopes[profile.name]
    overrun = ledger.overrun_micros(db, scope, profile.settings.model, route.prices, today)
    plan = plan._replace(hold_micros=max(plan.hold_micros, overrun))
    notices = []
    if plan.hold_micros:
        allowances = [allowance for allowance in config.allowances if allowance.covers(profile.name)]
        notices = admit_hold(
            plan.hold_micros, allowances, ledger.totals(db, today), today, follows_overrun=plan.hold_micros == overrun
        )
    if is_embedded and local_models.is_starter(profile.settings.model) and flags.put(db, flags.STARTER_NOTICE_SHOWN):
        notices.append(STARTER_NOTICE)

    while workspace.database.notices:
        notices.append(workspace.database.notices.pop())

    created_name = None if conversation.key else conversation.name
    conversation = _open_turn(db, conversation, question.text, profile.name, now_ms)
    accepted = _accepted(request.request_id, conversation, route, plan)
    accepted.created_name = created_name or ""
    accepted.downloads_model = is_embedded and local_models.needs_download(profile.settings.model)
    accepted.notices.extend(notices)
    hold = ledger.Hold(
        request_id=request.request_id,
        conversation=conversation.id,
        profile=profile.name,
        model=profile.settings.model,
        day=today.day.isoformat(),
        admitted_ms=now_ms,
        micros=plan.hold_micros,
        prompt_bytes=sum(len(message.text.encode()) for message in plan.prompt.messages),
        prices=route.prices,
        scope=scope,
    )
    turn = _store_turn(db, request, question._replace(conversation=conversation), plan, hold, accepted)
    schema = json.loads(question.json_schema) if question.json_schema else None
    return Admitted(turn, accepted, hold, Call(route, key, plan.prompt.messages, schema, plan.max_input_tokens))


def _question(db: Db, config: Config, request: pb.SubmitRequest, caller: str) -> _Question:
    if request.retry_of:
        attempt = turns.require(db, request.retry_of)
    elif request.retry and request.continue_last:
        attempt = turns.require(db, conversations.last_used(db, caller)[0])
    elif request.retry:
        named = conversations.require(db, request.conversation)
        attempt = turns.by_number(db, named.key, named.turn_count)
    else:
        conversation = choose_conversation(db, request.conversation, request.continue_last, caller)
        if request.new_conversation_id and conversations.find(db, request.new_conversation_id):
            raise PennyError(Reason.INVALID_INPUT, "new_conversation_id is taken.", field="new_conversation_id")
        conversation = conversation._replace(id=conversation.id or request.new_conversation_id)
        return _Question(conversation, request.text, request.json_schema)
    conversation = conversations.get(db, attempt.conversation)
    if request.conversation not in ("", conversation.id, conversation.name):
        raise PennyError(Reason.INVALID_INPUT, "a retry stays in its turn's conversation. Fork it first to move it.")
    first = attempt.first_attempt or attempt.number
    answered = next((turn for turn in turns.standing_attempts(db, conversation.key, first) if turn.exchange), None)
    schema = request.json_schema or attempt.json_schema
    return _Question(conversation, attempt.text, schema, first, answered, _system_of(db, attempt, conversation, config))


def _system_of(db: Db, attempt: Turn, conversation: Conversation, config: Config) -> str:
    """A forked or imported turn has no record of its prompt, so its profile's text stands in."""
    if attempt.recipe:
        return recipes.system_sent(db, attempt)
    profile = config.profiles.get(attempt.profile)
    return profile.settings.system if profile and conversation.system is None else ""


def _check_free(db: Db, conversation: Conversation, config: Config) -> None:
    if conversation.last_state == pb.RUNNING:
        request_id = turns.by_number(db, conversation.key, conversation.turn_count).request_id
        raise PennyError(
            Reason.CONVERSATION_BUSY,
            f"the conversation is still answering. Follow it with `penny replay {request_id}`, or end it with "
            f"`penny stop {request_id}`.",
            request_id=request_id,
        )
    if turns.count_running(db) >= config.max_concurrent_turns:
        raise PennyError(
            Reason.TOO_MANY_TURNS,
            f"{config.max_concurrent_turns} turns are already running. Wait for one to end, or raise "
            "max_concurrent_turns in the config.",
        )


def _open_turn(db: Db, conversation: Conversation, text: str, profile: str, now_ms: int) -> Conversation:
    conversation = conversation._replace(
        title=conversation.title or conversations.title_of(text),
        profile=profile,
        updated_ms=now_ms,
        turn_count=conversation.turn_count + 1,
        last_state=pb.RUNNING,
    )
    if not conversation.key:
        return conversations.create(db, conversation._replace(created_ms=now_ms))
    conversations.save(db, conversation)
    return conversation


def _accepted(request_id: str, conversation: Conversation, route: Route, plan: Plan) -> pb.Accepted:
    return pb.Accepted(
        request_id=request_id,
        conversation=conversation.id,
        turn=conversation.turn_count,
        profile=route.profile.name,
        model=route.profile.settings.model,
        hold_micros=plan.hold_micros,
        context_chars=plan.prompt.chars,
        max_context_chars=plan.prompt.max_chars,
        summarized_turns=plan.summarized_turns,
    )


def _store_turn(
    db: Db,
    request: pb.SubmitRequest,
    question: _Question,
    plan: Plan,
    hold: ledger.Hold,
    accepted: pb.Accepted,
) -> Turn:
    frame, recipe = recipes.record(db, question.conversation.key, plan.system, plan.pin_ids, plan.prompt)
    turn = Turn(
        conversation=question.conversation.key,
        number=accepted.turn,
        text=question.text,
        created_ms=hold.admitted_ms,
        profile=hold.profile,
        model=hold.model,
        request_id=request.request_id,
        hold=ledger.take_hold(db, hold),
        first_attempt=question.first_attempt,
        json_schema=question.json_schema,
        fingerprint=fingerprint(request),
        accepted=accepted.SerializeToString(),
        frame=frame,
        recipe=recipe,
    )
    return turns.insert(db, turn)
