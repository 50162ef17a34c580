"""Full-text search over every conversation."""

from collections.abc import Sequence

from penny.context.history import Span
from penny.store import conversations, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation, title_of
from penny.store.history import StoredHistory, key_range, match_expression

_MAX_TITLES = 10


def titled(db: Db, terms: Sequence[str]) -> list[Conversation]:
    """Imported conversations whose titles hold every term. Other titles are the start of a turn, which is indexed."""
    if not terms:
        return []
    condition = " AND ".join(
        ["origin IS NOT NULL AND ancestors = ''", *["instr(' ' || lower(title), ' ' || ?)"] * len(terms)]
    )
    found = conversations.select(db, f"{condition} ORDER BY updated_ms DESC LIMIT {_MAX_TITLES}", *terms)
    return [each for each in found if not _is_titled_by_opening(db, each)]


def _is_titled_by_opening(db: Db, conversation: Conversation) -> bool:
    opening = turns.between(db, conversation.key, 1, 1)
    return any(conversation.title == title_of(turns.content(db, turn).question_text) for turn in opening)


def best_passages(
    db: Db, terms: Sequence[str], conversation: int | None, start: int, limit: int
) -> list[tuple[int, Span, str]]:
    """Those that hold every term, each with its conversation's key and its text."""
    if not terms:
        return []
    keys = key_range(conversation) if conversation else (0, 2**63 - 1)
    rows = db.execute(
        """SELECT key >> 32, turn, from_assistant, start, length FROM (
            SELECT rowid AS found, bm25(words) AS score FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ?
            AND rowid >> 32 NOT IN (SELECT key FROM conversations WHERE is_draft)
            ORDER BY score, rowid DESC LIMIT ? OFFSET ?
        ) CROSS JOIN passages ON key = found ORDER BY score, key DESC""",
        (" ".join(map(match_expression, terms)), *keys, limit, start),
    )
    spans = [(key, Span._make(span)) for key, *span in rows]
    histories = {key: StoredHistory(db, Conversation(key=key)) for key, _ in spans}
    return [(key, span, histories[key].read(span)) for key, span in spans]
