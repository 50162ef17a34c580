"""Full-text search over every conversation."""

from collections.abc import Sequence

from penny.core.history import Span
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.history import StoredHistory, key_range, match_expression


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
            ORDER BY score, rowid DESC LIMIT ? OFFSET ?
        ) CROSS JOIN passages ON key = found ORDER BY score, key DESC""",
        (" ".join(map(match_expression, terms)), *keys, limit, start),
    )
    spans = [(key, Span._make(span)) for key, *span in rows]
    return [(key, span, StoredHistory(db, Conversation(key=key)).read(span)) for key, span in spans]
