"""Turns with their steps and parts, their request ids, and the deltas of those that are running."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from penny.context.history import exchange_chars
from penny.errors import Fix, PennyError, Reason
from penny.ids import abbreviates
from penny.model.events import FIRST_DELTA_SEQ, Accepted, Outcome, State
from penny.model.parts import Output, Part, Text
from penny.model.steps import Action, Step
from penny.store import parts
from penny.store.connection import Db, insert_rows
from penny.store.parts import KIND_NAMES, KINDS, SHIFT, Content, Row
from penny.text import is_blank

_ACCEPTED, _OUTCOME = msgspec.msgpack.Decoder(Accepted), msgspec.msgpack.Decoder(Outcome)


class Turn(NamedTuple):
    """All of a turn but its steps and texts."""

    conversation: int
    number: int
    created_ms: int
    profile: str = ""
    model: str = ""
    state: State = State.RUNNING
    request_id: str | None = None
    replaced: bool = False
    first_attempt: int | None = None
    json_schema: str = ""
    question_chars: int = 0
    # Of the answer as later prompts have it: zero if it is blank, or was refused.
    answer_chars: int = 0
    reasoning_chars: int = 0
    fingerprint: bytes | None = None
    accepted: Accepted | None = None
    outcome: Outcome | None = None
    preamble: int | None = None
    recipe: bytes | None = None
    # Zero until it is stored, or its parts are.
    key: int = 0

    @property
    def chars(self) -> int:
        return self.question_chars + self.answer_chars + self.reasoning_chars

    @property
    def context_chars(self) -> int:
        """Zero if the turn is left out of context."""
        is_left_out = self.replaced or not self.answer_chars
        return 0 if is_left_out else exchange_chars(self.question_chars, self.answer_chars, self.state)

    @property
    def merit(self) -> tuple[int, int]:
        """A retry replaces an answer of no more merit. Among answers that were cut short, the longer is better."""
        if self.state == State.COMPLETED:
            return 2, 0
        return self.state == State.TRUNCATED, self.answer_chars

    def with_outcome(self, outcome: Outcome) -> "Turn":
        """A provider that has refused a turn goes on refusing any conversation that still holds it."""
        answer_chars = 0 if outcome.ending.reason == "FILTERED" else self.answer_chars
        return self._replace(state=outcome.ending.state, outcome=outcome, answer_chars=answer_chars)

    def with_output(self, output: Output) -> "Turn":
        return self._replace(
            answer_chars=self.answer_chars
            + (0 if is_blank(output.answer) else len(output.answer) - output.answer_start),
            reasoning_chars=self.reasoning_chars + len(output.reasoning),
        )


_SELECT = f"SELECT {', '.join(Turn._fields)} FROM turns"
_VALUES = [
    f"coalesce(nullif(:key, 0), {parts.NEXT_TURN_KEY})" if name == "key" else f":{name}" for name in Turn._fields
]
_INSERT = f"INSERT INTO turns ({', '.join(Turn._fields)}) VALUES ({', '.join(_VALUES)})"
# Joins a turn to its parts, or to its steps.
_OWN = f"BETWEEN turns.key << {SHIFT} AND (turns.key + 1 << {SHIFT}) - 1"
# Left to itself, SQLite can prefer a temporary index of every part in the store to this range.
_WITH_PARTS = f"turns CROSS JOIN parts NOT INDEXED ON parts.key {_OWN}"


def select(db: Db, condition: str, *values: object) -> Iterator[Turn]:
    return map(_turn, db.execute(f"{_SELECT} WHERE {condition}", values))


def by_number(db: Db, conversation: int, number: int) -> Turn:
    for turn in select(db, "conversation = ? AND number = ?", conversation, number):
        return turn
    raise PennyError(Reason.NOT_FOUND, f"the conversation has no turn {number}.", Fix("list_turns"))


def between(db: Db, conversation: int, first: int, last: int) -> Iterator[Turn]:
    return select(db, "conversation = ? AND number BETWEEN ? AND ? ORDER BY number", conversation, first, last)


def standing_attempts(db: Db, conversation: int, first_attempt: int) -> list[Turn]:
    """The finished attempts at one question that no other has replaced. At most one has an answer."""
    condition = "conversation = ?1 AND number >= ?2 AND ?2 IN (number, first_attempt) AND state != 1 AND NOT replaced"
    return list(select(db, condition, conversation, first_attempt))


def running(db: Db) -> list[Turn]:
    return list(select(db, "state = 1"))


def count_running(db: Db) -> int:
    return int(db.execute("SELECT count(*) FROM turns WHERE state = 1").fetchone()[0])


def is_stored(db: Db, request_id: str) -> bool:
    return db.execute("SELECT 1 FROM turns WHERE request_id = ?", (request_id,)).fetchone() is not None


def find(db: Db, request_id: str) -> Turn | None:
    """None if the id is free. A deleted id is neither found nor free."""
    key, is_used_up = db.execute(
        "SELECT (SELECT key FROM turns WHERE request_id = ?1), ?1 IN deleted_requests", (request_id,)
    ).fetchone()
    if key is None and is_used_up:
        raise PennyError(
            Reason.NOT_FOUND,
            f"request '{request_id}' was deleted with its conversation, or is newer than a restored backup. Its id "
            "stays used up.",
        )
    return None if key is None else next(select(db, "key = ?", key))


def require(db: Db, request_id: str) -> Turn:
    if turn := find(db, request_id):
        return turn
    raise PennyError(Reason.NOT_FOUND, f"there is no request '{request_id}'.", Fix("list_turns"))


def locate(db: Db, typed: str) -> Turn:
    """Also takes the start of a generated id."""
    if turn := find(db, typed):
        return turn
    rows = db.execute("SELECT request_id FROM turns WHERE request_id BETWEEN ?1 AND ?1 || 'g'", (typed,))
    matches = [request_id for (request_id,) in rows if abbreviates(typed, request_id)]
    if len(matches) > 1:
        raise PennyError(Reason.INVALID_INPUT, f"several request ids start with '{typed}'. Give more of it.")
    return require(db, matches[0] if matches else typed)


def content(db: Db, turn: Turn) -> Content:
    """For a running turn, with what it has streamed so far."""
    rows = parts.read(db, turn.key)
    if turn.state == State.RUNNING:
        step = len(steps(db, turn))
        rows = [row for row in rows if row.step < step]
        rows += (Row(step, KIND_NAMES[type(delta)], "", 0, delta.text) for delta in stored_deltas(db, turn))
    return Content.of(rows)


def dialogue(db: Db, condition: str, *values: object) -> Iterator[tuple[int, State, Content]]:
    """The number, state and content of each turn, without reasoning. The condition must order the turns."""
    rows = db.execute(
        f"SELECT number, state, {parts.COLUMNS} FROM {_WITH_PARTS} WHERE kind = 'text' AND {condition}, parts.key",
        values,
    )
    for (number, state), own in groupby(rows, itemgetter(0, 1)):
        yield number, state, Content.of(row[2:] for row in own)


def output(db: Db, turn: Turn) -> Output:
    found = content(db, turn)
    return Output(found.answer, found.reasoning, cuts(db, turn))


def cuts(db: Db, turn: Turn) -> list[int]:
    rows = db.execute("SELECT cuts FROM steps WHERE key BETWEEN ? AND ?", _range(turn))
    return [cut for (packed,) in rows for cut in msgspec.msgpack.decode(packed)]


def steps(db: Db, turn: Turn) -> list[Step]:
    rows = db.execute("SELECT key - ?1, action, hold, outcome FROM steps WHERE key BETWEEN ?1 AND ?2", _range(turn))
    return [
        Step(number, Action(action), hold, ended and _OUTCOME.decode(ended)) for number, action, hold, ended in rows
    ]


def questions_before(db: Db, key: int, max_chars: int, limit: int) -> list[tuple[int, str]]:
    """What was typed here, with each turn's key, newest first."""
    rows = db.execute(
        f"""SELECT turns.key, text FROM {_WITH_PARTS}
        WHERE turns.key < ? AND recipe IS NOT NULL AND step = 0 AND source = '' AND NOT continues
        AND length(text) BETWEEN 1 AND ?
        ORDER BY turns.key DESC LIMIT ?""",
        (key, max_chars, limit),
    )
    return rows.fetchall()


def cost_micros(db: Db, conversation: int) -> int:
    (micros,) = db.execute(
        f"SELECT sum(charged_micros) FROM turns CROSS JOIN steps ON steps.key {_OWN} CROSS JOIN entries USING (hold) "
        "WHERE conversation = ?",
        (conversation,),
    ).fetchone()
    return int(micros or 0)


def insert(db: Db, turn: Turn, texts: Content) -> Turn:
    """A turn that has a key already has had its texts written ahead."""
    stored = _insert_row(db, turn)
    if not turn.key:
        parts.insert(db, stored.key, texts.rows())
    return stored


def insert_ended(db: Db, turn: Turn, question: Sequence[Text], written: Output) -> Turn:
    """One that ran elsewhere, as a single step with no hold."""
    turn = insert(db, turn, Content.having(question, written))
    values = Action.CALL_MODEL.value, msgspec.msgpack.encode(turn.outcome), msgspec.msgpack.encode(written.cuts)
    db.execute("INSERT INTO steps VALUES (?, ?, NULL, ?, ?)", ((turn.key << SHIFT) + 1, *values))
    return turn


def copy(db: Db, original: Turn, as_turn: Turn) -> Turn:
    """With its steps, and its parts unless those were written ahead. Holds stay with the original."""
    turn = _insert_row(db, as_turn)
    values = (turn.key - original.key << SHIFT, *_range(original))
    db.execute(
        "INSERT INTO steps SELECT key + ?, action, NULL, outcome, cuts FROM steps WHERE key BETWEEN ? AND ?", values
    )
    if not as_turn.key:
        db.execute(f"INSERT INTO parts SELECT key + ?, {parts.COLUMNS} FROM parts WHERE key BETWEEN ? AND ?", values)
    return turn


def begin_step(db: Db, turn: Turn, step: Step) -> None:
    query = "INSERT INTO steps (key, action, hold) VALUES (?, ?, ?)"
    db.execute(query, ((turn.key << SHIFT) + step.number, step.action.value, step.hold))


def end_step(db: Db, turn: Turn, step: Step, cut: Sequence[int]) -> None:
    """A trigger refuses a second outcome."""
    db.execute(
        "UPDATE steps SET outcome = ?, cuts = ? WHERE key = ?",
        (msgspec.msgpack.encode(step.outcome), msgspec.msgpack.encode(cut), (turn.key << SHIFT) + step.number),
    )


def finish(db: Db, turn: Turn, outcome: Outcome) -> Turn:
    """A trigger refuses a second outcome."""
    turn = turn.with_outcome(outcome)
    db.execute(
        "UPDATE turns SET state = ?, outcome = ?, answer_chars = ?, reasoning_chars = ? WHERE key = ?",
        (turn.state.value, msgspec.msgpack.encode(outcome), turn.answer_chars, turn.reasoning_chars, turn.key),
    )
    return turn


def save_sizes(db: Db, turn: Turn) -> None:
    """For a turn that goes on after a step."""
    query = "UPDATE turns SET answer_chars = ?, reasoning_chars = ? WHERE key = ?"
    db.execute(query, (turn.answer_chars, turn.reasoning_chars, turn.key))


def mark_replaced(db: Db, turn: Turn) -> Turn:
    db.execute("UPDATE turns SET replaced = 1 WHERE key = ?", (turn.key,))
    return turn._replace(replaced=True)


def append_deltas(db: Db, deltas: Iterable[tuple[int, int, Part]]) -> None:
    """Each comes with its turn's key and its seq."""
    insert_rows(db, "deltas", [(turn, seq, KIND_NAMES[type(delta)], delta.text) for turn, seq, delta in deltas])


def stored_deltas(db: Db, turn: Turn) -> list[Part]:
    """The running step's."""
    first_seq = FIRST_DELTA_SEQ + len(cuts(db, turn))
    rows = db.execute("SELECT kind, text FROM deltas WHERE turn = ? AND seq >= ? ORDER BY seq", (turn.key, first_seq))
    return [KINDS[kind](text) for kind, text in rows]


def drop_deltas(db: Db, turn: Turn | None = None) -> None:
    """The turn's, or all."""
    db.execute("DELETE FROM deltas WHERE turn BETWEEN ? AND ?", (turn.key, turn.key) if turn else (0, 2**62))


def drop_some_deltas(db: Db, turn: Turn) -> bool:
    """False once none are left. Each call drops as much text as one commit should."""
    chars = 0
    for seq, length in db.execute("SELECT seq, length(text) FROM deltas WHERE turn = ? ORDER BY seq", (turn.key,)):
        if (chars := chars + length) >= parts.COMMIT_CHARS:
            return bool(db.execute("DELETE FROM deltas WHERE turn = ? AND seq <= ?", (turn.key, seq)).rowcount)
    drop_deltas(db, turn)
    return False


def erase(db: Db, conversation: int) -> None:
    for table in ("steps", "parts"):
        own = f"SELECT own.key FROM turns CROSS JOIN {table} own ON own.key {_OWN} WHERE conversation = ?"
        db.execute(f"DELETE FROM {table} WHERE key IN ({own})", (conversation,))
    db.execute("DELETE FROM deltas WHERE turn IN (SELECT key FROM turns WHERE conversation = ?)", (conversation,))
    db.execute("DELETE FROM turns WHERE conversation = ?", (conversation,))


def _range(turn: Turn) -> tuple[int, int]:
    return parts.key_range(turn.key)


def _insert_row(db: Db, turn: Turn) -> Turn:
    if turn.key:
        parts.claim(db, turn.key)
    row = turn._asdict()
    for name in ("accepted", "outcome"):
        row[name] = row[name] and msgspec.msgpack.encode(row[name])
    return turn._replace(key=db.execute(_INSERT, row).lastrowid or 0)


def _turn(row: Sequence[Any]) -> Turn:
    stored: Any = Turn._make(row)
    turn: Turn = stored._replace(
        state=State(stored.state),
        accepted=stored.accepted and _ACCEPTED.decode(stored.accepted),
        outcome=stored.outcome and _OUTCOME.decode(stored.outcome),
    )
    return turn
