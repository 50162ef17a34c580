"""A conversation as context: keeps its totals in step with its turns, and reads them back."""

import json
from collections.abc import Iterable, Iterator

from penny.context.history import Exchange, Span
from penny.context.terms import is_lone_character
from penny.store import turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.turns import Turn

SPAN_COLUMNS = "turn, from_assistant, start, length"


def key_range(conversation: int) -> tuple[int, int]:
    """Every passage of the conversation has a key between these."""
    return conversation << 32, (conversation + 1 << 32) - 1


def match_expression(term: str) -> str:
    """The term as an FTS5 string, in which nothing is an operator."""
    return '"{}"{}'.format(term.replace('"', '""'), "*" if is_lone_character(term) else "")


def absorb(db: Db, conversation: Conversation, turn: Turn) -> Conversation:
    """Count in the newest turn, which has ended. Returns the conversation's new totals, for the caller to save."""
    if turn.context_chars and turn.first_attempt:
        conversation, turn = _keep_better(db, conversation, turn)
    return _counted(conversation, turn, +1)._replace(turn_count=turn.number, last_state=turn.state)


def _counted(conversation: Conversation, turn: Turn, sign: int) -> Conversation:
    return conversation._replace(
        context_turns=conversation.context_turns + sign * bool(turn.context_chars),
        context_chars=conversation.context_chars + sign * turn.context_chars,
    )


def _keep_better(db: Db, conversation: Conversation, retry: Turn) -> tuple[Conversation, Turn]:
    """Of a question's attempts, only the best stays in later context. Returns the new totals, and the retry."""
    attempts = turns.standing_attempts(db, conversation.key, retry.first_attempt or 0)
    earlier = [attempt for attempt in attempts if attempt.number != retry.number]
    if any(attempt.context_chars and attempt.merit > retry.merit for attempt in earlier):
        return conversation, turns.mark_replaced(db, retry)
    for attempt in earlier:
        turns.mark_replaced(db, attempt)
        db.execute(
            "UPDATE passages SET salience = NULL WHERE key BETWEEN ? AND ? AND turn = ?",
            (*key_range(conversation.key), attempt.number),
        )
        conversation = _counted(conversation, attempt, -1)
    return conversation, retry


class StoredHistory:
    """Implements context.history.History. Every query costs about the same however long the conversation is."""

    def __init__(self, db: Db, conversation: Conversation, leave_out: Turn | None = None) -> None:
        totals = _counted(conversation, leave_out, -1) if leave_out else conversation
        self.turns = totals.context_turns
        self.chars = totals.context_chars
        self._db = db
        self._conversation = conversation
        self._base = key_range(conversation.key)[0]
        self._left_out = leave_out.number if leave_out else 0
        self._messages: dict[int, tuple[str, str]] = {}

    def newest_first(self) -> Iterator[Exchange]:
        return self._exchanges("answer_chars AND NOT replaced AND number != ? ORDER BY number DESC", self._left_out)

    def exchanges(self, first: int, last: int) -> list[Exchange]:
        return list(self._exchanges("number BETWEEN ? AND ? ORDER BY number", first, last))

    def read(self, span: Span) -> str:
        # Sliced here, because SQL's substr stops at a NUL character.
        if span.turn not in self._messages:
            condition = "conversation = ? AND number = ? ORDER BY number"
            ((_, _, content),) = turns.dialogue(self._db, condition, self._conversation.key, span.turn)
            self._messages[span.turn] = content.question_text, content.answer_proper
        return self._messages[span.turn][span.from_assistant][span.start : span.start + span.length]

    def most_salient(self, before_turn: int) -> Iterator[Span]:
        rows = self._db.execute(
            f"SELECT {SPAN_COLUMNS} FROM passages INDEXED BY passages_by_salience "
            "WHERE key >> 32 = ? AND salience IS NOT NULL AND turn < ? AND turn != ? "
            "ORDER BY salience DESC, key DESC",
            (self._conversation.key, before_turn, self._left_out),
        )
        return map(Span._make, rows)

    def passages_before(self, turn: int) -> int:
        row = self._db.execute(
            "SELECT key FROM passages WHERE key BETWEEN ? AND ? AND turn < ? ORDER BY key DESC LIMIT 1",
            (*key_range(self._conversation.key), turn),
        ).fetchone()
        return int(row[0] - self._base) if row else 0

    def matches(self, term: str, last_passage: int, limit: int, *, at_start: bool = False) -> list[int]:
        (found,) = self._db.execute(
            "SELECT json_group_array(rowid - ?2) FROM (SELECT rowid FROM words "
            "WHERE words MATCH ?1 AND rowid BETWEEN ?2 AND ?3 ORDER BY rowid DESC LIMIT ?4)",
            ("^" * at_start + match_expression(term), self._base, self._base + last_passage, limit),
        ).fetchone()
        return sorted(json.loads(found), reverse=True)

    def spans(self, passages: Iterable[int]) -> dict[int, Span]:
        rows = self._db.execute(
            f"SELECT value, {SPAN_COLUMNS} FROM json_each(?) CROSS JOIN passages ON passages.key = ? + value "
            "WHERE salience IS NOT NULL AND turn != ?",
            (json.dumps(list(passages)), self._base, self._left_out),
        )
        return {row[0]: Span._make(row[1:]) for row in rows}

    def _exchanges(self, condition: str, *values: object) -> Iterator[Exchange]:
        found = turns.dialogue(self._db, f"conversation = ? AND {condition}", self._conversation.key, *values)
        return (
            Exchange.of(number, content.question_text, content.answer_proper, state) for number, state, content in found
        )
