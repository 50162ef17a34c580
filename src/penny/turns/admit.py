"""Admits a turn: prepares it outside the store's writer, then commits it in one short transaction.

The order of refusals is promised: known request id, enabled profile, free conversation, context, budget. A refused
turn stores nothing.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

from penny.budget.pricing import counted_token_bound
from penny.config.choosing import choice_of
from penny.config.loader import Config
from penny.errors import Fix, PennyError, Reason
from penny.model.events import Accepted, Notice, State
from penny.model.parts import subject
from penny.model.requests import TurnRequest, differing_fields, fingerprint
from penny.model.steps import FIRST_ACTION, Step
from penny.providers.servers import Access
from penny.providers.wire.decoding import Call
from penny.schemas.checks import check_schema
from penny.store import conversations, flags, ledger, parts, recipes, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.ledger import Hold
from penny.store.parts import Content
from penny.store.turns import Turn
from penny.turns.holds import PromptTooDear, fit_hold, name_the_next_obstacle
from penny.turns.prepare import Plan, choose, plan_turn
from penny.turns.resources import Resources

STARTER_NOTICE = Notice(
    "This is a small starter model that runs on your machine, and it is often wrong. A provider has stronger ones.",
    Fix("add_provider"),
)


class Admitted(NamedTuple):
    turn: Turn
    accepted: Accepted
    # The first step, which is stored as running, with its hold and its call.
    step: Step
    hold: Hold
    call: Call
    # The owner's standing choice, if a stop leaves the cost unknown.
    estimates_stop: bool


class _Prepared(NamedTuple):
    request: TurnRequest
    fingerprint: bytes
    config: Config
    access: Access
    plan: Plan


async def admit(resources: Resources, request: TurnRequest, check_may_start: Callable[[], None]) -> Admitted | Turn:
    """Returns the stored turn if the request id is known."""
    database = resources.database
    while True:
        if known := await database.glance(partial(_same_request, request)):
            if request.caller:
                with suppress(PennyError):  # A store that cannot be written can still replay.
                    await database.write(
                        lambda db: conversations.mark_last_used(db, request.caller, request.request_id)
                    )
            return known
        check_may_start()
        prepared = await _prepare(resources, request)
        try:
            if admitted := await _store_or_count(resources, prepared, check_may_start):
                return admitted
        except PennyError as error:
            if error.reason == Reason.BUDGET_EXCEEDED:  # The refusal undid its note of which day it is.
                await database.write(lambda db: ledger.today(db, resources.now_ms(), remember=True))
            raise


def _same_request(request: TurnRequest, db: Db) -> Turn | None:
    turn = turns.find(db, request.request_id)
    if turn and (fields := differing_fields(turn.fingerprint or b"", turns.content(db, turn).question, request)):
        raise PennyError(
            Reason.REQUEST_CONFLICT,
            f"request id '{request.request_id}' was already used with a different {' and '.join(fields)}. "
            "Use a new id, or replay that request.",
            Fix("replay", request.request_id),
            field=fields[0],
            fields=",".join(fields),
        )
    return turn


async def _prepare(resources: Resources, request: TurnRequest) -> _Prepared:
    if request.json_schema:
        await check_schema(request.json_schema)
    config = resources.config.current()
    question, route = await choose(resources, config, request)
    access = await resources.providers.server(route.profile).access(route.profile)
    if question.conversation.is_busy:
        await resources.database.glance(partial(_refuse_busy, question.conversation))
    try:
        plan = await plan_turn(resources, question, route)
    except PennyError as error:
        name_the_next_obstacle(error, config, request, route)
        raise
    return _Prepared(request, fingerprint(request), config, access, plan)


def _refuse_busy(conversation: Conversation, db: Db) -> None:
    request_id = turns.by_number(db, conversation.key, conversation.turn_count).request_id
    raise PennyError(
        Reason.CONVERSATION_BUSY,
        f"the conversation is still answering request '{request_id}'. Wait for it, or stop it.",
        Fix("follow_or_stop", request_id or ""),
        request_id=request_id,
    )


async def _store_or_count(
    resources: Resources, prepared: _Prepared, check_may_start: Callable[[], None]
) -> Admitted | None:
    """The provider is asked to count the prompt only if the bound from its bytes is what the budget refuses."""
    plan = prepared.plan
    try:
        check_may_start()
        return await _store(resources, prepared)
    except PromptTooDear:
        count = await resources.providers.count_tokens(_call(plan, prepared.access, plan.question.conversation))
        if (bound := counted_token_bound(count, plan.prompt_bytes)) is None:
            raise
    check_may_start()
    return await _store(resources, prepared._replace(plan=plan.with_count(bound)))


async def _store(resources: Resources, prepared: _Prepared) -> Admitted | None:
    database = resources.database
    if prepared.plan.prompt.sections["latest"] <= parts.COMMIT_CHARS:
        return await database.write(partial(_commit, resources, prepared, 0))
    async with parts.written_ahead(database, Content(prepared.plan.question.parts).rows()) as key:
        return await database.write(partial(_commit, resources, prepared, key))


def _commit(resources: Resources, prepared: _Prepared, turn_key: int, db: Db) -> Admitted | None:
    """None if the id or the conversation has changed since the turn was prepared."""
    request, _, config, access, plan = prepared
    if turns.find(db, request.request_id) or not _is_as_prepared(db, plan.question.conversation):
        return None
    if turns.count_running(db) >= config.max_concurrent_turns:
        raise PennyError(
            Reason.TOO_MANY_TURNS,
            f"{config.max_concurrent_turns} turns are already running. Wait for one to end, or raise "
            "max_concurrent_turns in the config.",
        )
    now_ms = resources.now_ms()
    plan, hold_micros, today, notices = fit_hold(db, config, request, plan, now_ms)
    conversation, profile = _open_turn(db, prepared, now_ms), plan.route.profile
    hold = Hold(
        request_id=request.request_id,
        conversation=conversation.id,
        profile=profile.name,
        model=profile.settings.model,
        day=today.day.isoformat(),
        admitted_ms=now_ms,
        micros=hold_micros,
        prompt_bytes=plan.prompt_bytes,
        prices=plan.route.prices,
        scope=config.scopes[profile.name],
    )
    if access.is_starter and flags.put(db, flags.STARTER_NOTICE_SHOWN):
        notices.append(STARTER_NOTICE)
    while resources.database.notices:
        notices.append(resources.database.notices.pop())
    accepted = Accepted(
        request_id=request.request_id,
        conversation=conversation.id,
        created_name="" if plan.question.conversation.key else conversation.name or "",
        turn=conversation.turn_count,
        profile=hold.profile,
        model=hold.model,
        hold_micros=hold.micros,
        context_chars=plan.prompt.chars,
        max_context_chars=plan.prompt.max_chars,
        summarized_turns=plan.summarized_turns,
        downloads_model=access.needs_download,
        notices=tuple(notice.text for notice in notices),
        notice_fixes=tuple(notice.fix for notice in notices),
    )
    turn = _new_turn(db, prepared, conversation, accepted, now_ms)._replace(key=turn_key)
    turn = turns.insert(db, turn, Content(plan.question.parts))
    step = Step(1, FIRST_ACTION, ledger.take_hold(db, hold))
    turns.begin_step(db, turn, step)
    conversations.mark_last_used(db, request.caller, request.request_id)
    return Admitted(turn, accepted, step, hold, _call(plan, access, conversation), config.stopped == "estimate")


def _call(plan: Plan, access: Access, conversation: Conversation) -> Call:
    schema = plan.question.json_schema
    return Call(
        route=plan.route,
        api_key=access.api_key,
        messages=plan.prompt.messages,
        schema=json.loads(schema) if schema else None,
        max_input_tokens=plan.max_input_tokens,
        has_recall=bool(plan.prompt.selection.recall),
        # An imported conversation's id can be any text.
        cache_key=blake2b(conversation.id.encode(), digest_size=8).hexdigest(),
    )


def _is_as_prepared(db: Db, prepared: Conversation) -> bool:
    if not prepared.key:
        return not any(conversations.find(db, each) for each in (prepared.id, prepared.name) if each)
    now = conversations.find(db, prepared.id)
    return now is not None and now._replace(indexed_turns=prepared.indexed_turns) == prepared


def _open_turn(db: Db, prepared: _Prepared, now_ms: int) -> Conversation:
    request, _, config, _, plan = prepared
    conversation = plan.question.conversation
    conversation = conversation._replace(
        title=conversation.title or conversations.title_of(subject(plan.question.parts)),
        profile=choice_of(config, plan.route.profile),
        system=conversation.system if request.system is None else request.system,
        updated_ms=now_ms,
        turn_count=conversation.turn_count + 1,
        last_state=State.RUNNING,
    )
    if not conversation.key:
        return conversations.create(db, conversation._replace(created_ms=now_ms))
    conversations.save(db, conversation)
    return conversation


def _new_turn(db: Db, prepared: _Prepared, conversation: Conversation, accepted: Accepted, now_ms: int) -> Turn:
    plan, question = prepared.plan, prepared.plan.question
    preamble, recipe = recipes.record(
        db, conversation.key, plan.system, [pin.key for pin in question.pins], plan.prompt
    )
    return Turn(
        conversation=conversation.key,
        number=accepted.turn,
        created_ms=now_ms,
        profile=accepted.profile,
        model=accepted.model,
        request_id=accepted.request_id,
        first_attempt=question.first_attempt,
        json_schema=question.json_schema,
        question_chars=plan.prompt.sections["latest"],
        fingerprint=prepared.fingerprint,
        accepted=accepted,
        preamble=preamble,
        recipe=recipe,
    )
