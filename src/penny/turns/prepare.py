"""Works out a turn's conversation, route, prompt and hold, on readers' snapshots. A preview is this and no more."""

import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from penny.budget.pricing import counted_token_bound, prompt_token_bound, text_token_bound, worst_case_micros
from penny.config.choosing import choice_of, choose_profile
from penny.config.loader import Config, Profile
from penny.context.assemble import Fixed, Prompt, Window, build_prompt
from penny.errors import Fix, PennyError, Reason
from penny.model.parts import Text, as_text
from penny.model.requests import Ask, Retry, TurnRequest
from penny.providers.resolve.routes import Route, cuts_prompts
from penny.providers.wire.builders import needs_schema_in_prompt
from penny.store import conversations, ledger, pins, recipes, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.history import StoredHistory
from penny.store.pins import Pin
from penny.store.turns import Turn
from penny.turns.resources import Resources

# A prompt within these is built on the event loop, in less time than a hop to a thread takes.
_SMALL_CHARS, _SMALL_TURNS = 16_000, 16


class Question(NamedTuple):
    """What is asked, and where."""

    # As it is stored now. A new one is not stored until its turn is admitted.
    conversation: Conversation
    pins: list[Pin]
    parts: tuple[Text, ...]
    json_schema: str
    # None is the profile's.
    system: str | None
    # For a retry: the number of the first attempt, and the attempt that it leaves out of its own context.
    first_attempt: int | None = None
    replaces: Turn | None = None


class Plan(NamedTuple):
    question: Question
    route: Route
    prompt: Prompt
    system: str
    prompt_bytes: int
    # The bound from the prompt's bytes, and the one that is held for, which a provider's count may have lowered.
    max_input_tokens: int
    held_input_tokens: int
    summarized_turns: int

    @property
    def hold_micros(self) -> int:
        return worst_case_micros(self.route.prices, self.held_input_tokens, self.route.billable_output_tokens)

    def with_count(self, counted_bound: int, uncounted: Sequence[str] = ()) -> "Plan":
        """`uncounted` is the prompt's text that the count does not cover."""
        extras = self.max_input_tokens - self.prompt.token_bound
        bound = counted_bound + prompt_token_bound(uncounted) + extras
        return self._replace(held_input_tokens=min(self.held_input_tokens, bound))


async def choose(resources: Resources, config: Config, request: TurnRequest) -> tuple[Question, Route]:
    question = await resources.database.glance(partial(_question, config, request))
    choice = request.profile or question.conversation.profile
    profile = _enabled(choose_profile(config, choice, request.options))
    try:
        return question, await resources.providers.route(profile, resources.now_ms())
    except PennyError as error:
        if error.reason != Reason.PRICE_UNKNOWN or choice_of(config, profile) == profile.name:
            raise
        raise PennyError(
            error.reason,
            f"no price is known for '{profile.settings.model}' on profile '{profile.name}', so no budget can cover it. "
            f"Check the name, or add a profile that extends '{profile.name}' with that model and its prices.",
            Fix("list_models", profile.name),
            **error.details,
        ) from None


async def plan_turn(resources: Resources, question: Question, route: Route) -> Plan:
    conversation, database = question.conversation, resources.database
    texts = question.system or "", *(part.text for part in question.parts), *(pin.text for pin in question.pins)
    is_small = (
        conversation.context_turns <= _SMALL_TURNS and sum(map(len, texts), conversation.context_chars) <= _SMALL_CHARS
    )
    read, job = database.glance if is_small else database.read, partial(_plan, question, route)
    is_indexed = conversation.indexed_turns >= conversation.ended_turns
    # Summary and recall need the index. History that is sent whole does not, so it need not wait.
    might_be_whole = conversation.context_chars <= route.max_context_chars
    if is_indexed or might_be_whole:
        plan = await read(job)
        if is_indexed or not plan.summarized_turns:
            return plan
    await resources.indexer.catch_up(conversation.key)
    return await read(job)


def find_conversation(db: Db, id_or_name: str) -> Conversation:
    """An unknown name, or none, gives one that is not stored yet."""
    return (id_or_name and conversations.find(db, id_or_name)) or Conversation(name=id_or_name or None)


def system_text(system: str | None, profile: Profile) -> str:
    chosen = profile.settings.system if system is None else system
    return "" if chosen.isspace() else chosen


def _question(config: Config, request: TurnRequest, db: Db) -> Question:
    if isinstance(request.input, Retry):
        return _repeated(db, config, request, request.input)
    return _asked(db, request, request.input)


def _asked(db: Db, request: TurnRequest, ask: Ask) -> Question:
    if request.continue_last and request.conversation:
        raise PennyError(Reason.INVALID_INPUT, "give a conversation or continue the last one, not both.")
    if request.new_conversation_id and conversations.find(db, request.new_conversation_id):
        raise PennyError(Reason.INVALID_INPUT, "new_conversation_id is taken.", field="new_conversation_id")
    if request.continue_last:
        conversation = conversations.last_used(db, request.caller)[1]
    elif request.new_conversation_id:
        conversation = Conversation(id=request.new_conversation_id)
    else:
        conversation = find_conversation(db, request.conversation)
    system = conversation.system if request.system is None else request.system
    return Question(conversation, pins.active(db, conversation.key), ask.parts, request.json_schema, system)


def _repeated(db: Db, config: Config, request: TurnRequest, retry: Retry) -> Question:
    if retry.request_id:
        attempt = turns.require(db, retry.request_id)
    elif request.continue_last:
        attempt = turns.require(db, conversations.last_used(db, request.caller)[0])
    else:
        named = conversations.require(db, request.conversation)
        attempt = turns.by_number(db, named.key, named.turn_count)
    conversation = conversations.get(db, attempt.conversation)
    if request.conversation not in ("", conversation.id, conversation.name):
        raise PennyError(Reason.INVALID_INPUT, "a retry stays in its turn's conversation. Fork it first to move it.")
    first = attempt.first_attempt or attempt.number
    return Question(
        conversation=conversation,
        pins=pins.active(db, conversation.key),
        parts=turns.content(db, attempt).question,
        json_schema=request.json_schema or attempt.json_schema,
        system=_system_of(db, config, attempt, conversation) if request.system is None else request.system,
        first_attempt=first,
        replaces=next(
            (turn for turn in turns.standing_attempts(db, conversation.key, first) if turn.context_chars), None
        ),
    )


def _system_of(db: Db, config: Config, attempt: Turn, conversation: Conversation) -> str | None:
    """A forked or imported turn has no record of its prompt, so its profile's text stands in."""
    if attempt.recipe:
        return recipes.system_sent(db, attempt) or conversation.system
    profile = config.profiles.get(attempt.profile)
    return (profile and system_text(conversation.system, profile)) or conversation.system


def _enabled(profile: Profile) -> Profile:
    if not profile.settings.enabled:
        raise PennyError(
            Reason.PROFILE_DISABLED,
            f"profile '{profile.name}' is disabled. Enable it, or choose another.",
            Fix("enable_profile", profile.name),
            profile=profile.name,
        )
    return profile


def _plan(question: Question, route: Route, db: Db) -> Plan:
    settings, system = route.profile.settings, system_text(question.system, route.profile)
    history, window = StoredHistory(db, question.conversation, question.replaces), None
    if route.window_tokens:
        gauge = recipes.gauge(db, question.conversation.key, settings.model, route.window_tokens)
        window = Window(route.window_tokens - route.max_output_tokens, gauge)
    schema = question.json_schema
    schema = schema if schema and needs_schema_in_prompt(route.profile, json.loads(schema)) else ""
    fixed = Fixed(system, [pin.text for pin in question.pins], as_text(question.parts), schema)
    prompt = build_prompt(history, fixed, route.max_context_chars, settings.history_chars, window)
    if window and prompt.fullness > 1 and cuts_prompts(route.profile):
        raise PennyError(
            Reason.INPUT_TOO_LARGE,
            f"this turn has about {prompt.estimated_tokens} tokens, and the server would silently cut what is past "
            f"{window.tokens}. Send less, or set context_tokens to the window that the model is loaded with.",
        )
    extras = question.json_schema + (str(settings.extra_body) if settings.extra_body else "")
    input_tokens = prompt.token_bound + text_token_bound(extras)
    plan = Plan(
        question=question,
        route=route,
        prompt=prompt,
        system=system,
        prompt_bytes=sum(len(message.text.encode()) for message in prompt.messages),
        max_input_tokens=input_tokens,
        held_input_tokens=input_tokens,
        summarized_turns=history.turns - len(prompt.selection.recent),
    )
    return _with_earlier_count(db, plan, fixed) if prompt.selection.recent and plan.hold_micros else plan


def _with_earlier_count(db: Db, plan: Plan, fixed: Fixed) -> Plan:
    """Text that the same model has counted in one of the last few turns is held for by that count."""
    profile, pin_ids = plan.route.profile, [pin.key for pin in plan.question.pins]
    for turn in turns.select(db, "conversation = ? ORDER BY number DESC LIMIT 4", plan.question.conversation.key):
        usage = turn.outcome.usage if turn.outcome else None
        if usage and turn.recipe and (turn.profile, turn.model) == (profile.name, profile.settings.model):
            hold = ledger.get_hold(db, turns.steps(db, turn)[0].hold)
            bound = counted_token_bound(usage.input_tokens, hold.prompt_bytes)
            if bound is None or hold.scope.host != profile.place.host:
                break
            return plan.with_count(bound, recipes.not_sent_by(db, turn, fixed, pin_ids, plan.prompt))
    return plan
