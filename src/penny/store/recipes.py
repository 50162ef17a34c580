"""Records which pieces made a prompt, so that it can be rebuilt without being stored whole."""

from collections.abc import Sequence

import msgspec

from penny.context.assemble import Fixed, Prompt, Selection, render
from penny.context.history import Span
from penny.context.tokens import Gauge
from penny.errors import PennyError, Reason
from penny.store import conversations, pins, turns
from penny.store.connection import Db
from penny.store.history import StoredHistory
from penny.store.turns import Turn

# Spans as plain tuples, since SQLite hands `from_assistant` back as an integer.
_Spans = list[tuple[int, int, int, int]]


class _Preamble(msgspec.Struct, array_like=True):
    """What stays the same from turn to turn."""

    system: str = ""
    pins: list[int] = []
    summary: _Spans = []


class _Recipe(msgspec.Struct, array_like=True, tag=1):
    """The tag is the version of the wording in context.quoting."""

    # Runs of consecutive turns, as first and last.
    recent: list[tuple[int, int]]
    recall: _Spans
    estimated_tokens: int = 0
    spells_schema: bool = False


def record(db: Db, conversation: int, system: str, pin_ids: Sequence[int], prompt: Prompt) -> tuple[int | None, bytes]:
    """Returns the turn's `preamble` and `recipe`."""
    selection = prompt.selection
    runs: list[tuple[int, int]] = []
    for turn in selection.recent:
        first = runs.pop()[0] if runs and runs[-1][1] == turn.number - 1 else turn.number
        runs.append((first, turn.number))
    recipe = msgspec.msgpack.encode(
        _Recipe(runs, list(selection.recall), prompt.estimated_tokens, "schema" in prompt.sections)
    )
    preamble = _Preamble(system, list(pin_ids), list(selection.summary))
    key = None if preamble == _Preamble() else _preamble_key(db, conversation, msgspec.msgpack.encode(preamble))
    return key, recipe


def rebuild(db: Db, turn: Turn) -> Prompt:
    if turn.recipe is None:
        raise PennyError(
            Reason.NOT_FOUND, "this turn was imported, and an export does not hold the prompt that it was sent with."
        )
    recipe = msgspec.msgpack.decode(turn.recipe, type=_Recipe)
    preamble = _preamble(db, turn)
    history = StoredHistory(db, conversations.get(db, turn.conversation))
    selection = Selection(
        recent=[exchange for run in recipe.recent for exchange in history.exchanges(*run)],
        summary=[Span._make(span) for span in preamble.summary],
        recall=[Span._make(span) for span in recipe.recall],
    )
    pinned = [pins.text_of(db, pin) for pin in preamble.pins]
    schema = turn.json_schema if recipe.spells_schema else ""
    return render(history, Fixed(preamble.system, pinned, turns.content(db, turn).question_text, schema), selection)


def system_sent(db: Db, turn: Turn) -> str:
    return _preamble(db, turn).system


def not_sent_by(db: Db, earlier: Turn, fixed: Fixed, pin_ids: Sequence[int], prompt: Prompt) -> list[str]:
    """The texts of a prompt that were no part of an earlier turn's."""
    recipe, preamble = msgspec.msgpack.decode(earlier.recipe or b"", type=_Recipe), _preamble(db, earlier)
    dialogue, recent = [message.text for message in prompt.messages[bool(fixed.system) :]], prompt.selection.recent
    opening = prompt.sections["pins"] + prompt.sections["summary"]
    dialogue[0], texts = dialogue[0][opening:], [dialogue[0][:opening]]
    if preamble.pins == list(pin_ids) and preamble.summary == list(prompt.selection.summary):
        texts.clear()
    if preamble.system != fixed.system:
        texts.append(fixed.system)
    for turn in recent:
        if turn.number == earlier.number:
            texts.append(turn.answer)
        elif not any(first <= turn.number <= last for first, last in recipe.recent):
            texts += [turn.text, turn.answer]
    return [*texts, dialogue[-1]]


def gauge(db: Db, conversation: int, model: str, window_tokens: int) -> Gauge:
    """From the newest of the last few turns whose prompt this model counted, or found too large."""
    for turn in turns.select(db, "conversation = ? ORDER BY number DESC LIMIT 4", conversation):
        if turn.model == model and turn.recipe and turn.outcome:
            estimated = msgspec.msgpack.decode(turn.recipe, type=_Recipe).estimated_tokens
            if turn.outcome.ending.reason == "CONTEXT_OVERFLOW" and estimated:
                return Gauge(max(1, window_tokens / estimated))
            if turn.outcome.usage:
                return Gauge.of(turn.outcome.usage.input_tokens, estimated)
    return Gauge()


def pins_in_use(db: Db) -> set[int]:
    preambles = (msgspec.msgpack.decode(body, type=_Preamble) for (body,) in db.execute("SELECT body FROM preambles"))
    return {pin for preamble in preambles for pin in preamble.pins}


def _preamble(db: Db, turn: Turn) -> _Preamble:
    if turn.preamble is None:
        return _Preamble()
    (body,) = db.execute("SELECT body FROM preambles WHERE key = ?", (turn.preamble,)).fetchone()
    return msgspec.msgpack.decode(body, type=_Preamble)


def _preamble_key(db: Db, conversation: int, body: bytes) -> int | None:
    newest = db.execute(
        "SELECT key, body FROM preambles WHERE conversation = ? ORDER BY key DESC LIMIT 1", (conversation,)
    ).fetchone()
    if newest and newest[1] == body:
        return int(newest[0])
    return db.execute("INSERT INTO preambles (conversation, body) VALUES (?, ?)", (conversation, body)).lastrowid
