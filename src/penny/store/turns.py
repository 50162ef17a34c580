"""Turns, their request ids, and the deltas of those that are running."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from penny.context.history import Exchange
from penny.errors import PennyError, Reason
from penny.ids import abbreviates
from penny.model.events import Delta, Packed
from penny.store.connection import Db, insert_rows
from penny.text import is_blank
from penny.v1 import assistant_pb2 as pb

NO_CUTS = Packed.of([]).cuts


class Turn(NamedTuple):
    conversation: int
    number: int
    text: str
    created_ms: int
    profile: str = ""
    model: str = ""
    state: pb.State.ValueType = pb.RUNNING
    request_id: str | None = None
    replaced: bool = False
    hold: int | None = None
    first_attempt: int | None = None
    json_schema: str = ""
    fingerprint: bytes | None = None
    accepted: bytes | None = None
    outcome: bytes | None = None
    frame: int | None = None
    recipe: bytes | None = None
    cuts: bytes = NO_CUTS
    answer: str = ""
    reasoning: str = ""
    key: int = 0

    @property
    def packed(self) -> Packed:
        return Packed(self.answer, self.reasoning, self.cuts)

    @property
    def exchange(self) -> Exchange | None:
        """None if the turn is left out of context."""
        if self.replaced or is_blank(self.answer):
            return None
        return Exchange.of(self.number, self.text, self.answer, self.state)

    @property
    def merit(self) -> tuple[int, int]:
        """A retry replaces an answer of no more merit. Among answers that were cut short, the longer is better."""
        if self.state == pb.COMPLETED:
            return 2, 0
        return self.state == pb.TRUNCATED, len(self.answer)

    def message(self, *, for_archive: bool = False) -> pb.Turn:
        message = pb.Turn(
            number=self.number,
            request_id=self.request_id or "",
            text=self.text,
            answer=self.answer,
            reasoning=self.reasoning,
            state=self.state,
            outcome=None if self.outcome is None else pb.Outcome.FromString(self.outcome),
            profile=self.profile,
            model=self.model,
            created_at_ms=self.created_ms,
            replaced=self.replaced,
            first_attempt=self.first_attempt or 0,
            json_schema=self.json_schema,
        )
        if for_archive and self.accepted:
            message.replay.accepted.ParseFromString(self.accepted)
            message.replay.fingerprint = (self.fingerprint or b"").hex()
            message.replay.cuts.extend(self.packed.lengths())
        return message


_SELECT = f"SELECT {', '.join(Turn._fields)} FROM turns"
_INSERT = f"INSERT INTO turns ({', '.join(Turn._fields[:-1])}) VALUES ({', '.join('?' * len(Turn._fields[:-1]))})"


def select(db: Db, condition: str, *values: object) -> Iterable[Turn]:
    return map(Turn._make, db.execute(f"{_SELECT} WHERE {condition}", values))


def insert(db: Db, turn: Turn) -> Turn:
    return turn._replace(key=db.execute(_INSERT, turn[:-1]).lastrowid or 0)


def by_number(db: Db, conversation: int, number: int) -> Turn:
    for turn in select(db, "conversation = ? AND number = ?", conversation, number):
        return turn
    raise PennyError(Reason.NOT_FOUND, f"the conversation has no turn {number}. See `penny show`.")


def between(db: Db, conversation: int, first: int, last: int) -> Iterable[Turn]:
    return select(db, "conversation = ? AND number BETWEEN ? AND ? ORDER BY number", conversation, first, last)


def prompts_before(db: Db, key: int, max_chars: int, limit: int) -> list[tuple[int, str]]:
    """What was asked here, with each turn's key, newest first."""
    query = "SELECT key, text FROM turns WHERE key < ? AND hold IS NOT NULL AND length(text) <= ? ORDER BY key DESC"
    return db.execute(f"{query} LIMIT ?", (key, max_chars, limit)).fetchall()


def is_stored(db: Db, request_id: str) -> bool:
    return db.execute("SELECT 1 FROM turns WHERE request_id = ?", (request_id,)).fetchone() is not None


def standing_attempts(db: Db, conversation: int, first_attempt: int) -> list[Turn]:
    """The finished attempts at one question that no retry has replaced. At most one has an answer."""
    condition = "conversation = ?1 AND number >= ?2 AND ?2 IN (number, first_attempt) AND state != 1 AND NOT replaced"
    return list(select(db, condition, conversation, first_attempt))


def count_running(db: Db) -> int:
    return int(db.execute("SELECT count(*) FROM turns WHERE state = 1").fetchone()[0])


def running(db: Db) -> list[Turn]:
    return list(select(db, "state = 1"))


def find(db: Db, request_id: str) -> Turn | None:
    """None if the id is free. A deleted id is neither found nor free."""
    for turn in select(db, "request_id = ?", request_id):
        return turn
    if db.execute("SELECT 1 FROM deleted_requests WHERE request_id = ?", (request_id,)).fetchone():
        raise PennyError(
            Reason.NOT_FOUND,
            f"request '{request_id}' was deleted with its conversation, or is newer than a restored backup. Its id "
            "stays used up.",
        )
    return None


def require(db: Db, request_id: str) -> Turn:
    if turn := find(db, request_id):
        return turn
    raise PennyError(Reason.NOT_FOUND, f"there is no request '{request_id}'. `penny show` lists a conversation's ids.")


def locate(db: Db, typed: str) -> Turn:
    """Also takes the start of a generated id."""
    if turn := find(db, typed):
        return turn
    rows = db.execute("SELECT request_id FROM turns WHERE request_id BETWEEN ?1 AND ?1 || 'g'", (typed,))
    matches = [request_id for (request_id,) in rows if abbreviates(typed, request_id)]
    if len(matches) > 1:
        raise PennyError(Reason.INVALID_INPUT, f"several request ids start with '{typed}'. Give more of it.")
    return require(db, matches[0] if matches else typed)


def append_deltas(db: Db, rows: Sequence[tuple[int, int, bool, str]]) -> None:
    """Each row is a turn's key, a seq, whether it is reasoning, and the text."""
    insert_rows(db, "deltas", rows)


def stored_deltas(db: Db, turn: int) -> list[Delta]:
    rows = db.execute("SELECT is_reasoning, text FROM deltas WHERE turn = ? ORDER BY seq", (turn,))
    return [Delta(bool(is_reasoning), text) for is_reasoning, text in rows]


def finish(db: Db, turn: Turn, packed: Packed, outcome: pb.Outcome) -> Turn:
    """A trigger refuses a second outcome."""
    turn = turn._replace(state=outcome.state, outcome=outcome.SerializeToString(), **packed._asdict())
    db.execute(
        "UPDATE turns SET state = ?, outcome = ?, answer = ?, reasoning = ?, cuts = ? WHERE key = ?",
        (turn.state, turn.outcome, *packed, turn.key),
    )
    db.execute("DELETE FROM deltas WHERE turn = ?", (turn.key,))
    return turn
