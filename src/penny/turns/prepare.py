"""Works out a turn's conversation, profile, prompt and hold. Submit and PreviewContext share it."""

from typing import NamedTuple

from penny.budget.pricing import text_token_bound, worst_case_micros
from penny.config.loader import Config, Profile
from penny.context.assemble import Prompt, Selection, Window, build_prompt
from penny.errors import PennyError, Reason
from penny.providers.resolve.routes import Route, cuts_prompts
from penny.store import conversations, pins, recipes
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.history import StoredHistory
from penny.store.turns import Turn


class Plan(NamedTuple):
    prompt: Prompt
    system: str
    pin_ids: list[int]
    max_input_tokens: int
    hold_micros: int
    summarized_turns: int


def choose_conversation(db: Db, id_or_name: str, continue_last: bool, caller: str) -> Conversation:
    """A new one is not stored until its turn is admitted."""
    if continue_last:
        if id_or_name:
            raise PennyError(Reason.INVALID_INPUT, "give a conversation or continue the last one, not both.")
        return conversations.last_used(db, caller)[1]
    return (id_or_name and conversations.find(db, id_or_name)) or Conversation(name=id_or_name or None)


def choose_profile(config: Config, name: str, conversation: Conversation) -> Profile:
    profile = config.profile(name or conversation.profile)
    if not profile.settings.enabled:
        raise PennyError(
            Reason.PROFILE_DISABLED,
            f"profile '{profile.name}' is disabled. Run `penny profile enable {profile.name}`, or choose another "
            "with -m.",
            profile=profile.name,
        )
    return profile


def plan_turn(
    db: Db,
    conversation: Conversation,
    route: Route,
    text: str,
    json_schema: str = "",
    leave_out: Turn | None = None,
) -> Plan:
    system = route.profile.settings.system if conversation.system is None else conversation.system
    system = "" if system.isspace() else system
    pinned = pins.active(db, conversation.key)
    history = StoredHistory(db, conversation, leave_out)
    window = None
    if route.window_tokens:
        gauge = recipes.gauge(db, conversation.key, route.profile.settings.model, route.window_tokens)
        window = Window(route.window_tokens - route.max_output_tokens, gauge)
    prompt = build_prompt(history, system, [pin.text for pin in pinned], text, route.max_context_chars, window)
    if (
        window
        and cuts_prompts(route.profile)
        and prompt.selection == Selection()
        and prompt.estimated_tokens > window.tokens
    ):
        raise PennyError(
            Reason.INPUT_TOO_LARGE,
            f"this turn has about {prompt.estimated_tokens} tokens, and the server would silently cut what is past "
            f"{window.tokens}. Send less, or set context_tokens to the window that the model is loaded with.",
            needed_chars=prompt.chars,
        )
    extra_body = route.profile.settings.extra_body
    input_tokens = prompt.token_bound + text_token_bound(json_schema + (str(extra_body) if extra_body else ""))
    return Plan(
        prompt,
        system,
        [pin.key for pin in pinned],
        input_tokens,
        worst_case_micros(route.prices, input_tokens, route.billable_output_tokens),
        history.turns - len(prompt.selection.recent),
    )
