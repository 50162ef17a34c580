"""A conversation as context: keeps its totals and its index in step with its turns, and reads them back."""

import json
from collections.abc import Iterable, Iterator

from penny.context.history import Exchange, Span
from penny.context.passages import split_passages
from penny.context.terms import index_text, is_lone_character
from penny.store import turns
from penny.store.connection import Db, insert_rows
from penny.store.conversations import Conversation
from penny.store.turns import Turn
from penny.text import is_blank

# Above any rating, so that a summary always starts with the opening request.
_OPENING_SALIENCE = 1000
_SPAN = "turn, from_assistant, start, length"


def key_range(conversation: int) -> tuple[int, int]:
    """Every passage of the conversation has a key between these."""
    return conversation << 32, (conversation + 1 << 32) - 1


def match_expression(term: str) -> str:
    """The term as an FTS5 string, in which nothing is an operator."""
    return '"{}"{}'.format(term.replace('"', '""'), "*" if is_lone_character(term) else "")


def absorb(db: Db, conversation: Conversation, turn: Turn) -> Conversation:
    """Index a finished turn. Returns the conversation with its new totals, for the caller to save."""
    if turn.exchange and turn.first_attempt:
        conversation, turn = _keep_better(db, conversation, turn)
    exchange = turn.exchange
    key = key_range(conversation.key)[0] + conversation.passage_count
    rows: list[tuple[int, int, bool, int, int, int | None]] = []
    texts = []
    for from_assistant, message in ((False, turn.text), (True, turn.answer)):
        for start, length, salience in split_passages(message, from_user=not from_assistant):
            if not rows and not conversation.context_turns:
                salience = _OPENING_SALIENCE
            key += 1
            rows.append((key, turn.number, from_assistant, start, length, salience if exchange else None))
            texts.append((key, index_text(message[start : start + length])))
    insert_rows(db, "passages", rows)
    db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)
    return conversation._replace(
        last_state=turn.state,
        passage_count=conversation.passage_count + len(rows),
        context_turns=conversation.context_turns + bool(exchange),
        context_chars=conversation.context_chars + (exchange.chars if exchange else 0),
    )


def unindex(db: Db, conversation: int) -> None:
    """The index keeps no text, so it must be told the words that it is to forget."""
    keys = key_range(conversation)
    history = StoredHistory(db, Conversation(key=conversation))
    rows = db.execute(f"SELECT key, {_SPAN} FROM passages WHERE key BETWEEN ? AND ?", keys).fetchall()
    db.executemany(
        "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)",
        [(key, index_text(history.read(Span._make(span)))) for key, *span in rows],
    )
    db.execute("DELETE FROM passages WHERE key BETWEEN ? AND ?", keys)


def append(db: Db, conversation: Conversation, turn: Turn) -> Conversation:
    """Add a turn that ended elsewhere. Returns the conversation with its new totals, for the caller to save."""
    turn = turns.insert(db, turn._replace(conversation=conversation.key))
    return absorb(db, conversation._replace(turn_count=turn.number), turn)


def without(conversation: Conversation, turn: Turn) -> Conversation:
    """The conversation's totals with one turn left out."""
    if exchange := turn.exchange:
        return conversation._replace(
            context_turns=conversation.context_turns - 1,
            context_chars=conversation.context_chars - exchange.chars,
        )
    return conversation


def _keep_better(db: Db, conversation: Conversation, retry: Turn) -> tuple[Conversation, Turn]:
    """Of a question's attempts, only the best stays in later context. Returns the new totals, and the retry."""
    attempts = turns.standing_attempts(db, conversation.key, retry.first_attempt or 0)
    earlier = [attempt for attempt in attempts if attempt.number != retry.number]
    if any(attempt.exchange and attempt.merit > retry.merit for attempt in earlier):
        db.execute("UPDATE turns SET replaced = 1 WHERE key = ?", (retry.key,))
        return conversation, retry._replace(replaced=True)
    for attempt in earlier:
        db.execute("UPDATE turns SET replaced = 1 WHERE key = ?", (attempt.key,))
        db.execute(
            "UPDATE passages SET salience = NULL WHERE key BETWEEN ? AND ? AND turn = ?",
            (*key_range(conversation.key), attempt.number),
        )
        conversation = without(conversation, attempt)
    return conversation, retry


class StoredHistory:
    """Implements core.history.History. Every query costs about the same however long the conversation is."""

    def __init__(self, db: Db, conversation: Conversation, leave_out: Turn | None = None) -> None:
        totals = without(conversation, leave_out) if leave_out else conversation
        self.turns = totals.context_turns
        self.chars = totals.context_chars
        self._db = db
        self._conversation = conversation
        self._base = key_range(conversation.key)[0]
        self._left_out = leave_out.number if leave_out else 0
        self._messages: dict[int, tuple[str, str]] = {}

    def newest_first(self) -> Iterator[Exchange]:
        rows = self._db.execute(
            "SELECT number, text, answer, state FROM turns "
            "WHERE conversation = ? AND NOT replaced AND number != ? ORDER BY number DESC",
            (self._conversation.key, self._left_out),
        )
        return (Exchange.of(*row) for row in rows if not is_blank(row[2]))

    def exchanges(self, first: int, last: int) -> list[Exchange]:
        rows = self._db.execute(
            "SELECT number, text, answer, state FROM turns WHERE conversation = ? AND number BETWEEN ? AND ? "
            "ORDER BY number",
            (self._conversation.key, first, last),
        )
        return [Exchange.of(*row) for row in rows]

    def read(self, span: Span) -> str:
        # Sliced here, because SQL's substr stops at a NUL character.
        if span.turn not in self._messages:
            self._messages[span.turn] = self._db.execute(
                "SELECT text, answer FROM turns WHERE conversation = ? AND number = ?",
                (self._conversation.key, span.turn),
            ).fetchone()
        return self._messages[span.turn][span.from_assistant][span.start : span.start + span.length]

    def most_salient(self, before_turn: int) -> Iterator[Span]:
        rows = self._db.execute(
            f"SELECT {_SPAN} FROM passages INDEXED BY passages_by_salience "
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
            f"SELECT value, {_SPAN} FROM json_each(?) CROSS JOIN passages ON passages.key = ? + value "
            "WHERE salience IS NOT NULL AND turn != ?",
            (json.dumps(list(passages)), self._base, self._left_out),
        )
        return {row[0]: Span._make(row[1:]) for row in rows}
