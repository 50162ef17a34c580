"""Finds the older passages that bear on the latest turn, from the conversation's own statistics."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection

from penny.core.history import History, Span
from penny.core.quoting import RECALL, quoted_chars
from penny.core.terms import recall_terms

# With the cap on terms, these keep the work the same however long the conversation is.
MAX_MATCHES_PER_TERM = 256
MAX_CANDIDATES = 120

# An answer rarely repeats its question's words, so a match lends credit to what is said around it.
NEIGHBOUR_CREDIT = {-2: 0.2, -1: 0.3, 0: 1.0, 1: 0.5, 2: 0.3}
# In a pasted transcript or log, a name that opens many passages says who is speaking.
MIN_SPEAKER_PASSAGES = 4
SPEAKER_BOOST = 2.0


def recall(history: History, latest: str, before_turn: int, room: int, quoted: Collection[Span]) -> list[Span]:
    room -= RECALL.overhead
    if room <= 0:
        return []
    scores = _scores(history, recall_terms(latest), history.passages_before(before_turn))
    candidates = heapq.nlargest(MAX_CANDIDATES, scores, key=lambda passage: (scores[passage], passage))
    spans = history.spans(candidates)
    chosen = []
    for passage in candidates:
        span = spans.get(passage)
        if span and span not in quoted and quoted_chars(span) <= room:
            chosen.append(span)
            room -= quoted_chars(span)
    return sorted(chosen)


def _scores(history: History, terms: list[str], last_passage: int) -> dict[int, float]:
    own: dict[int, float] = defaultdict(float)
    spoken: set[int] = set()
    for term in terms:
        matches = history.matches(term, last_passage, MAX_MATCHES_PER_TERM)
        if not matches:
            continue
        weight = _rarity(matches, last_passage)
        for passage in matches:
            own[passage] += weight
    scores: dict[int, float] = defaultdict(float)
    for passage, score in own.items():
        for offset, credit in NEIGHBOUR_CREDIT.items():
            if 0 < passage + offset <= last_passage:
                scores[passage + offset] += score * credit
    for passage in spoken & scores.keys():
        scores[passage] *= SPEAKER_BOOST
    return scores


def _rarity(matches: list[int], last_passage: int) -> float:
    """BM25's inverse document frequency, over the stretch that the matches were taken from."""
    searched = last_passage - matches[-1] + 1 if len(matches) == MAX_MATCHES_PER_TERM else last_passage
    return math.log(1 + (searched - len(matches) + 0.5) / (len(matches) + 0.5))
