"""Fills stores with made-up conversations, through the same code that stores real ones."""

import random
import time
from contextlib import closing
from itertools import accumulate
from pathlib import Path

from penny.budget.charges import Report
from penny.budget.pricing import FREE
from penny.model.events import COMPLETED, Delta
from penny.store import conversations, ledger, turns
from penny.store.connection import connect
from penny.turns.settlement import Conclusion, settle
from penny.v1 import assistant_pb2 as pb

_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
_VOCABULARY_SIZE = 20_000


class Writer:
    """Text whose word frequencies follow Zipf's law, as those of real text do."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._words = [word(rank) for rank in range(_VOCABULARY_SIZE)]
        self._weights = list(accumulate(1 / (rank + 10) for rank in range(_VOCABULARY_SIZE)))

    def words(self, count: int) -> list[str]:
        return self._random.choices(self._words, cum_weights=self._weights, k=count)

    def text(self, count: int) -> str:
        return " ".join(self.words(count)) + "."


def word(rank: int) -> str:
    rest, last = divmod(rank, len(_SYLLABLES))
    return (word(rest) if rest else "") + _SYLLABLES[last] + ("" if rest else "n")


def fill(store: Path, lengths: dict[str, int]) -> None:
    """Each conversation gets its number of turns: 20 words asked, and 80 answered a word at a time."""
    writer, now_ms, today = Writer(1), int(time.time() * 1000), time.strftime("%Y-%m-%d", time.gmtime())
    ending = Conclusion(COMPLETED, now_ms, 900, Report(usage=pb.Usage(input_tokens=500, output_tokens=80)))
    with closing(connect(store, writable=True)) as db:
        db.execute("BEGIN")
        for name, length in lengths.items():
            draft = conversations.Conversation(name=name, title=writer.text(6), profile="test", turn_count=length)
            conversation = conversations.create(db, draft._replace(created_ms=now_ms, updated_ms=now_ms))
            for number in range(1, length + 1):
                request_id = f"{name}-{number}"
                hold = ledger.Hold(request_id, conversation.id, "test", "m", today, now_ms, 0, 2000, FREE)
                turn = turns.Turn(conversation.key, number, writer.text(20), now_ms, "test", "m", request_id=request_id)
                turn = turns.insert(db, turn._replace(hold=ledger.take_hold(db, hold)))
                settle(db, turn, hold, [Delta(False, f"{each} ") for each in writer.words(80)], ending)
            db.commit()
            db.execute("BEGIN")
        db.execute("COMMIT")
