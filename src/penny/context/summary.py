"""Chooses the verbatim extracts that stand in for older turns."""

from penny.context.history import History, Span
from penny.context.passages import MAX_EXTRACT_CHARS, best_extract
from penny.context.quoting import SUMMARY, quoted_chars

# Bounds the search for extracts small enough to fill the last of the room.
_MAX_MISSES = 8
_MIN_OPENING_CHARS = 20


def summarize(history: History, before_turn: int, room: int) -> list[Span]:
    """Depends on the cut and not on the latest turn, so that it stays in the provider's cache."""
    room -= SUMMARY.overhead
    chosen: dict[str, Span] = {}
    misses = 0
    for span in history.most_salient(before_turn):
        text = history.read(span)
        if span.length > MAX_EXTRACT_CHARS:
            start, end = best_extract(text)
            span, text = span._replace(start=span.start + start, length=end - start), text[start:end]
        excess = quoted_chars(span) - room
        if excess > 0 and not chosen and span.length - excess >= _MIN_OPENING_CHARS:
            span = span._replace(length=span.length - excess)
        if text not in chosen and quoted_chars(span) <= room:
            chosen[text] = span
            room -= quoted_chars(span)
        elif (misses := misses + 1) > _MAX_MISSES:
            break
    return sorted(chosen.values())
