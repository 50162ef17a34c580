"""The rows that hold a turn's texts. A long text is written ahead of its turn, so that no commit is long."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from penny.errors import PennyError, Reason
from penny.model.parts import Output, Part, Reasoning, Text, as_text
from penny.store.connection import Db, insert_rows
from penny.store.database import Database

# A part's or step's key is its turn's, shifted by this, plus its place.
SHIFT = 20
# As much text as one commit should take.
COMMIT_CHARS = 500_000
KINDS: dict[str, type[Part]] = {"text": Text, "reasoning": Reasoning}
KIND_NAMES = {kind: name for name, kind in KINDS.items()}
# The source of a piece of an answer that is really reasoning.
_THINKING = "thinking"
COLUMNS = "step, kind, source, continues, text"
NEXT_TURN_KEY = "max(coalesce((SELECT max(key) FROM turns), 0), coalesce((SELECT max(key) FROM reserved_turns), 0)) + 1"


class Row(NamedTuple):
    # 0 is the question.
    step: int
    kind: str
    source: str
    continues: int
    text: str


class Content(NamedTuple):
    question: tuple[Text, ...]
    answer: str = ""
    reasoning: str = ""
    # The answer before this is reasoning, which later prompts and the index leave out.
    answer_start: int = 0

    @classmethod
    def having(cls, question: Sequence[Text], output: Output) -> "Content":
        return cls(tuple(question), output.answer, output.reasoning, output.answer_start)

    @classmethod
    def of(cls, rows: Iterable[Sequence[Any]]) -> "Content":
        asked: list[tuple[str, list[str]]] = []
        written: dict[str, list[str]] = {"text": [], "reasoning": []}
        answer_start = 0
        for step, kind, source, continues, text in rows:
            if step:
                written[kind].append(text)
                answer_start += len(text) if source == _THINKING else 0
            elif continues:
                asked[-1][1].append(text)
            else:
                asked.append((source, [text]))
        question = tuple([Text("".join(pieces), source) for source, pieces in asked])
        return cls(question, "".join(written["text"]), "".join(written["reasoning"]), answer_start)

    @property
    def question_text(self) -> str:
        return as_text(self.question)

    @property
    def answer_proper(self) -> str:
        return self.answer[self.answer_start :]

    def rows(self, step: int = 1) -> Iterator[Row]:
        """`step` is the one that wrote the answer."""
        texts = [(0, "text", part.source, part.text) for part in self.question]
        written = (
            ("reasoning", "", self.reasoning),
            ("text", _THINKING, self.answer[: self.answer_start]),
            ("text", "", self.answer_proper),
        )
        texts += [(step, kind, source, text) for kind, source, text in written if text]
        for number, kind, source, text in texts:
            for start in range(0, len(text) or 1, COMMIT_CHARS):
                yield Row(number, kind, source, int(start > 0), text[start : start + COMMIT_CHARS])


def key_range(turn: int) -> tuple[int, int]:
    return turn << SHIFT, (turn + 1 << SHIFT) - 1


def read(db: Db, turn: int) -> list[Row]:
    return list(map(Row._make, db.execute(f"SELECT {COLUMNS} FROM parts WHERE key BETWEEN ? AND ?", key_range(turn))))


def insert(db: Db, turn: int, rows: Iterable[Row], first_place: int = 0) -> None:
    insert_rows(db, "parts", [(key, *row) for key, row in enumerate(rows, (turn << SHIFT) + first_place)])


def append(db: Db, turn: int, rows: Iterable[Row]) -> None:
    query = "INSERT INTO parts VALUES ((SELECT max(key) + 1 FROM parts WHERE key <= ?), ?, ?, ?, ?, ?)"
    db.executemany(query, [(key_range(turn)[1], *row) for row in rows])


def drop_step(db: Db, turn: int, step: int) -> None:
    """What an attempt to end the step wrote ahead, before a crash or a full disk cut it short."""
    db.execute("DELETE FROM parts WHERE key BETWEEN ? AND ? AND step = ?", (*key_range(turn), step))


@asynccontextmanager
async def written_ahead(database: Database, rows: Iterable[Row]) -> AsyncIterator[int]:
    """Gives the key that their turn must be stored with. If it is not, they are removed again."""
    key = await database.write(_reserve)
    try:
        batch: list[Row] = []
        place = chars = 0
        for row in rows:
            batch.append(row)
            if (chars := chars + len(row.text)) >= COMMIT_CHARS:
                await database.write(partial(_insert_ahead, key, batch, place))
                batch, place, chars = [], place + len(batch), 0
        await database.write(partial(_insert_ahead, key, batch, place))
        yield key
    finally:
        with suppress(PennyError):  # Then the next start removes them.
            while await database.write(partial(_remove_some, key)):
                pass


def claim(db: Db, key: int) -> None:
    """Call it in the job that stores a turn whose parts were written ahead."""
    _require_reserved(db, key)
    db.execute("DELETE FROM reserved_turns WHERE key = ?", (key,))


def reserved(db: Db) -> list[int]:
    return [key for (key,) in db.execute("SELECT key FROM reserved_turns")]


def remove_unclaimed(db: Db) -> None:
    """Those that a crash left."""
    for key in reserved(db):
        while _remove_some(key, db):
            pass


def _reserve(db: Db) -> int:
    return db.execute(f"INSERT INTO reserved_turns VALUES ({NEXT_TURN_KEY})").lastrowid or 0


def _require_reserved(db: Db, key: int) -> None:
    if key not in reserved(db):
        raise PennyError(Reason.STORE_FAULT, "the store was restored while a long text was being stored. Try again.")


def _insert_ahead(key: int, rows: list[Row], first_place: int, db: Db) -> None:
    _require_reserved(db, key)
    insert(db, key, rows, first_place)


def _remove_some(key: int, db: Db) -> bool:
    """False once nothing is left to remove."""
    if key not in reserved(db):
        return False
    removed_chars = 0
    while removed_chars < COMMIT_CHARS:
        query = "SELECT key, length(text) FROM parts WHERE key BETWEEN ? AND ? LIMIT 1"
        if (found := db.execute(query, key_range(key)).fetchone()) is None:
            claim(db, key)
            return False
        db.execute("DELETE FROM parts WHERE key = ?", found[:1])
        removed_chars += found[1]
    return True
