"""Finds the older passages that bear on the latest turn, from the conversation's own statistics."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection

from penny.context.history import History, Span
from penny.context.quoting import RECALL, quoted_chars
from penny.context.terms import recall_terms

# With the cap on terms, these keep the work the same however long the conversation is.
MAX_MATCHES_PER_TERM = 256
MAX_LENDERS = 100
MAX_CANDIDATES = 120

# An answer rarely repeats its question's words, so a match lends credit to what is said around it.
NEIGHBOUR_CREDIT = {-4: 0.15, -3: 0.2, -2: 0.3, -1: 0.4, 0: 1.0, 1: 0.7, 2: 0.4, 3: 0.2, 4: 0.2}
# In a pasted transcript or log, a word that usually opens its passage says who is speaking.
MIN_SPEAKER_PASSAGES, MIN_SPEAKER_SHARE = 4, 0.4
SPEAKER_BOOST = 2.5
# One rare word says more than two common ones, and a short passage leaves room for others.
RARITY_POWER, LENGTH_POWER = 1.4, -0.3


def recall(history: History, latest: str, before_turn: int, room: int, quoted: Collection[Span]) -> list[Span]:
    room -= RECALL.overhead
    if room <= 0:
        return []
    scores = _scores(history, recall_terms(latest), history.passages_before(before_turn))
    spans = history.spans(_best(scores, MAX_CANDIDATES))
    worth = {span: scores[passage] * quoted_chars(span) ** LENGTH_POWER for passage, span in spans.items()}
    chosen = []
    for span in sorted(worth, key=lambda span: (worth[span], span), reverse=True):
        if span not in quoted and quoted_chars(span) <= room:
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
        weight = _rarity(matches, last_passage) ** RARITY_POWER
        if openings := _as_speaker(history, term, matches, last_passage):
            spoken.update(openings)
            matches, weight = openings, weight / 100  # It still finds something when nothing else matches.
        for passage in matches:
            own[passage] += weight
    scores: dict[int, float] = defaultdict(float)
    for passage in _best(own, MAX_LENDERS):
        for offset, credit in NEIGHBOUR_CREDIT.items():
            if 0 < passage + offset <= last_passage:
                scores[passage + offset] += own[passage] * credit
    for passage in spoken & scores.keys():
        scores[passage] *= SPEAKER_BOOST
    return scores


def _as_speaker(history: History, term: str, matches: list[int], last_passage: int) -> list[int]:
    """The passages that the term opens, if it acts as a speaker's label."""
    if len(matches) < MIN_SPEAKER_PASSAGES:
        return []
    openings = history.matches(term, last_passage, 2 * MAX_MATCHES_PER_TERM, at_start=True)
    return openings if len(openings) >= max(MIN_SPEAKER_PASSAGES, len(matches) * MIN_SPEAKER_SHARE) else []


def _best(scores: dict[int, float], count: int) -> list[int]:
    """Ties go to what was said later."""
    return [passage for _, passage in heapq.nlargest(count, zip(scores.values(), scores, strict=True))]


def _rarity(matches: list[int], last_passage: int) -> float:
    """BM25's inverse document frequency, over the stretch that the matches were taken from."""
    searched = last_passage - matches[-1] + 1 if len(matches) == MAX_MATCHES_PER_TERM else last_passage
    return math.log(1 + (searched - len(matches) + 0.5) / (len(matches) + 0.5))
