"""Fills stores with made-up conversations, through the same code that stores real ones."""

import random
import time
from contextlib import closing
from itertools import accumulate
from pathlib import Path

from penny.budget.charges import Charge
from penny.budget.pricing import FREE
from penny.model.events import COMPLETED, Outcome, State, Usage
from penny.model.parts import Output, Text
from penny.store import conversations, history, index, ledger, turns
from penny.store.connection import connect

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
    usage = Usage(input_tokens=500, output_tokens=80)
    with closing(connect(store, writable=True)) as db:
        db.execute("BEGIN")
        for name, length in lengths.items():
            draft = conversations.Conversation(name=name, title=writer.text(6), profile="test")
            conversation = conversations.create(db, draft._replace(created_ms=now_ms, updated_ms=now_ms))
            for number in range(1, length + 1):
                request_id, question = f"{name}-{number}", writer.text(20)
                hold = ledger.Hold(request_id, conversation.id, "test", "m", today, now_ms, 0, 2000, FREE)
                ledger.end_hold(db, ledger.take_hold(db, hold), hold, Charge("settled", 0, usage), now_ms, None)
                output = Output.of([Text(f"{each} ") for each in writer.words(80)])
                turn = turns.Turn(conversation.key, number, now_ms, "test", "m", State.COMPLETED, request_id)
                turn = turn._replace(question_chars=len(question), outcome=Outcome(COMPLETED, usage, 0, False, 900))
                turn = turns.insert_ended(db, turn.with_output(output), [Text(question)], output)
                conversation = history.absorb(db, conversation, turn)
            conversations.save(db, conversation)
        backlog = index.Backlog()
        while stretches := backlog.read_batch(db):
            index.write_batch(db, stretches)
        db.execute("COMMIT")
