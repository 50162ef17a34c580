"""Builds the prompt for a turn. The same history, turn and bounds always give the same bytes.

    system | pins, summary, recent turns | recall, latest turn

Everything before the recall changes only when the cut between summary and recent turns moves, and the cut
moves in large steps, so providers can serve most of each prompt from their cache.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from penny.budget.pricing import prompt_token_bound
from penny.context.history import Exchange, History, Span
from penny.context.quoting import PINS, RECALL, SUMMARY, Wrapper, ask_for_json, quote, quote_pin
from penny.context.recall import recall
from penny.context.summary import summarize
from penny.context.tokens import Gauge, estimate_tokens
from penny.errors import NO_FIX, Fix, PennyError, Reason
from penny.model.parts import Message

# Shares of the room that system text and pins leave. The tail is the recall and the latest turn.
TAIL_SHARE, MAX_TAIL_CHARS = 0.24, 8000
SUMMARY_SHARE, MAX_SUMMARY_CHARS = 0.33, 12_000
# How much of the room for recent turns is given up when the cut moves.
STEP_SHARE = 0.5
# How the bound gives way to text that is too dense for the window.
_SHRINK = 0.85
_LEEWAY = 1.03


class Selection(NamedTuple):
    """Which of the history goes into a prompt."""

    recent: Sequence[Exchange] = ()
    summary: Sequence[Span] = ()
    recall: Sequence[Span] = ()


class Prompt(NamedTuple):
    messages: list[Message]
    # Characters in each section, by name, in order.
    sections: dict[str, int]
    selection: Selection
    # The bound that it was built to: the profile's, or less if its text is too dense for the window.
    max_chars: int = 0
    # Zero where no window applies.
    estimated_tokens: int = 0
    # The share of the window that it is thought to fill.
    fullness: float = 0

    @property
    def chars(self) -> int:
        return sum(self.sections.values())

    @property
    def token_bound(self) -> int:
        return prompt_token_bound([message.text for message in self.messages])


class Window(NamedTuple):
    """The tokens that a model has room for in a prompt."""

    tokens: int
    gauge: Gauge = Gauge()


class Fixed(NamedTuple):
    """What a prompt holds whatever its history."""

    system: str
    pins: Sequence[str]
    latest: str
    # A JSON Schema to spell out, for a model that is not otherwise shown it.
    schema: str = ""


def build_prompt(
    history: History, fixed: Fixed, max_chars: int, history_chars: int, window: Window | None = None
) -> Prompt:
    """`max_chars` is never passed. `history_chars` is, by a long latest turn or for the turn before it."""
    bare, latest = bare_prompt(history, fixed, max_chars), fixed.latest
    overhead = bare.chars - len(latest)
    # A long latest turn comes on top of the history, and does not push it out.
    usual = overhead + history_chars + max(0, len(latest) - _usual_tail(history_chars) // 2)

    def built(selection: Selection, bound: int) -> Prompt:
        prompt = render(history, fixed, selection)
        prompt = prompt._replace(max_chars=max(bound, prompt.chars))
        if window is None:
            return prompt
        sent_before, new = estimate_tokens([message.text for message in prompt.messages])
        tokens = min(window.gauge.tokens(sent_before, new), prompt.token_bound)
        return prompt._replace(estimated_tokens=sent_before + new, fullness=tokens / window.tokens)

    def selected(bound: int) -> Selection:
        if not history.turns or bare.chars >= bound:
            return Selection()
        if history.chars <= min(history_chars, bound - bare.chars):
            return Selection(recent=list(history.newest_first())[::-1])
        usual_tail = _usual_tail(min(bound - overhead, history_chars))
        return _select(history, latest, usual_tail, min(bound, usual) - overhead, bound - overhead)

    # A latest turn that seems too long by itself may yet fit, and is no reason to drop a line or two before it.
    most = max(1, built(Selection(), max_chars).fullness * _LEEWAY) if window and history.turns else 1
    bound, previous = max_chars, None
    while True:
        prompt = built(selection := selected(bound), bound)
        # Judged as if filled to its bound, so that the bound stays the same from turn to turn, and the cut with it.
        filled = prompt.chars if len(selection.recent) == history.turns else max(prompt.chars, min(bound, usual))
        if selection == Selection() or prompt.fullness * filled <= most * prompt.chars:
            break
        previous = previous or selection.recent[-1:]
        bound = int(min(bound, max(usual, prompt.chars)) * _SHRINK)
    if previous and not selection.recent:  # The previous turn matters more than any extracts.
        alone = built(Selection(previous), bound)
        return alone if alone.fullness <= most else prompt
    return prompt


def bare_prompt(history: History, fixed: Fixed, max_chars: int) -> Prompt:
    """With no history. If even that does not fit, the turn is refused."""
    bare = render(history, fixed, Selection())
    if bare.chars > max_chars:
        raise _too_large(bare, max_chars)
    return bare


def render(history: History, fixed: Fixed, selection: Selection) -> Prompt:
    system, latest, schema = fixed.system, fixed.latest, ask_for_json(fixed.schema)
    pinned = PINS.around([quote_pin(pin) for pin in fixed.pins])
    summary = _quote_all(history, SUMMARY, selection.summary)
    recalled = _quote_all(history, RECALL, selection.recall)
    texts = [*chain.from_iterable((turn.text, turn.answer) for turn in selection.recent), recalled + latest + schema]
    texts[0] = pinned + summary + texts[0]
    messages = [Message.of("assistant" if index % 2 else "user", text) for index, text in enumerate(texts)]
    sections = {
        "system": len(system),
        "pins": len(pinned),
        "summary": len(summary),
        "recent": sum(turn.chars for turn in selection.recent),
        "recall": len(recalled),
        "latest": len(latest),
        **({"schema": len(schema)} if schema else {}),
    }
    return Prompt([Message.of("system", system), *messages] if system else messages, sections, selection)


def _quote_all(history: History, wrapper: Wrapper, spans: Sequence[Span]) -> str:
    return wrapper.around([quote(span, history.read(span)) for span in spans])


def _usual_tail(room: int) -> int:
    return min(int(room * TAIL_SHARE), MAX_TAIL_CHARS)


def _select(history: History, latest: str, usual_tail: int, room: int, hard_room: int) -> Selection:
    """Only the previous turn may go past `room`."""
    # A latest turn of ordinary size takes its room from the recall, and so leaves the prefix alone.
    tail = min(room, max(usual_tail, len(latest) + usual_tail // 2))
    summary_room = min(int((room - tail) * SUMMARY_SHARE / (1 - TAIL_SHARE)), MAX_SUMMARY_CHARS)
    window = room - tail - summary_room
    step = max(1, int(window * STEP_SHARE))
    recent, before_turn = _recent(history, window, step, hard_room - len(latest))
    recent_chars = sum(turn.chars for turn in recent)
    left = hard_room - len(latest) - recent_chars
    if recent_chars > window:
        summary_room = min(summary_room, left // 2)
    summary = summarize(history, before_turn, summary_room)
    # Recall also gets the room of recent turns that were too large to send.
    recall_room = min(left - summary_room, tail - len(latest) + max(0, window - step - recent_chars))
    return Selection(recent, summary, recall(history, latest, before_turn, recall_room, set(summary)))


def _recent(history: History, window: int, step: int, room: int) -> tuple[list[Exchange], int]:
    """The turns after the cut, oldest first, and a turn number that all the others precede."""
    cut = -(-(history.chars - window) // step) * step
    start = history.chars
    recent: list[Exchange] = []
    for turn in history.newest_first():
        start -= turn.chars
        # A follow-up is nearly always about the turn before it, so that one may take the whole room.
        if start < cut and (recent or turn.chars > room):
            return recent[::-1], turn.number + 1
        recent.append(turn)
    return recent[::-1], 0


def _too_large(bare: Prompt, max_chars: int) -> PennyError:
    fixed = {"system text": bare.sections["system"], "pins": bare.sections["pins"]}
    fixed["the schema"] = bare.sections.get("schema", 0)
    extras = " and ".join(f"{chars} of {name}" for name, chars in fixed.items() if chars)
    size = f"{bare.sections['latest']} characters" + (f", {bare.chars} with {extras}" if extras else "")
    unpin = " remove a pin," if bare.sections["pins"] else ""
    return PennyError(
        Reason.INPUT_TOO_LARGE,
        f"this turn has {size}, but the profile's max_context_chars is {max_chars}. Nothing is ever cut from "
        f"it: send less,{unpin} raise that bound (and context_tokens, if it is a window that sets it), or choose "
        "another profile.",
        Fix("remove_pin") if unpin else NO_FIX,
        needed_chars=bare.chars,
        max_context_chars=max_chars,
    )
