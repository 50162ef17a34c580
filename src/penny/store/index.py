"""Keeps the index for recall and search. It follows the turns a little behind, in batches of bounded size.

So ending a turn costs the same however long its text is, and many short turns share one write. Whatever reads the
index first waits for it to catch up.
"""

import asyncio
from collections.abc import Iterator
from contextvars import Context
from functools import partial
from itertools import islice
from typing import NamedTuple

import structlog

from penny.context.history import Span
from penny.context.passages import split_passages
from penny.context.terms import index_text
from penny.errors import PennyError
from penny.store import turns
from penny.store.connection import Db, insert_rows
from penny.store.conversations import Conversation
from penny.store.database import Database
from penny.store.history import SPAN_COLUMNS, StoredHistory, key_range
from penny.store.turns import Turn

_DELAY_S = 0.1
# A batch's size, in characters of indexed text. Each passage costs about as much as this many more.
_BATCH_CHARS, _PASSAGE_CHARS = 100_000, 200
_MAX_CONVERSATIONS = _BATCH_CHARS // _PASSAGE_CHARS
# Above any rating, so that a summary always starts with the opening request.
_OPENING_SALIENCE = 1000
# The same words as the partial index `unindexed`, or SQLite would not use it.
_IS_BEHIND = "indexed_turns < turn_count - (last_state = 1)"

log = structlog.get_logger()


class _Place(NamedTuple):
    """How far a conversation is indexed: whole turns, passages of the next, and passages in all."""

    turns: int
    passages: int
    total: int


class _Entry(NamedTuple):
    span: Span
    salience: int
    text: str


class Stretch(NamedTuple):
    conversation: int
    conversation_id: str
    start: _Place
    end: _Place
    entries: list[_Entry]
    # The numbers of its turns that are not context, and how many of those are so for having been replaced.
    left_out: set[int]
    replaced: int


class Indexer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._follower: asyncio.Task[None] | None = None
        self._batch: asyncio.Task[None] | None = None
        self._backlog = Backlog()

    def wake(self) -> None:
        """Call it after storing the end of a turn."""
        if self._follower is None:
            self._follower = asyncio.create_task(self._follow(), context=Context())

    async def catch_up(self, conversation: int | None = None) -> None:
        """Returns once the turns that have ended by now are indexed, in one conversation or in all."""
        awaited = await self._database.glance(partial(_lagging, conversation=conversation))
        while awaited:
            if self._batch is None or self._batch.done():
                self._batch = asyncio.create_task(self._index_batch())
            await asyncio.shield(self._batch)
            lagging = await self._database.glance(partial(_lagging, conversation=conversation))
            awaited = {key: goal for key, goal in awaited.items() if key in lagging and lagging[key][0] < goal[1]}

    async def aclose(self) -> None:
        """What is left is indexed after the next start."""
        for task in filter(None, (self._follower, self._batch)):
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _follow(self) -> None:
        try:
            await asyncio.sleep(_DELAY_S)
            while await self._database.glance(_lagging):
                await self.catch_up()
                await asyncio.sleep(_DELAY_S)
        except PennyError as error:  # As on a full disk. The next turn or search tries again.
            log.error("indexing failed", exc_info=error)
        finally:
            self._follower = None

    async def _index_batch(self) -> None:
        stretches = await self._database.read(self._backlog.read_batch)
        await self._database.write(partial(write_batch, stretches=stretches))


class Backlog:
    def __init__(self) -> None:
        # The rest of each long turn that a batch ended in, so that the next need not read and split it again.
        self._unfinished: dict[tuple[str, _Place], Iterator[_Entry]] = {}

    def read_batch(self, db: Db) -> list[Stretch]:
        """The smallest backlogs go first, so that a long text keeps no other conversation waiting."""
        rows = db.execute(
            f"""SELECT key, id, turn_count - (last_state = 1) AS ended, indexed_turns, indexed_passages, passage_count
            FROM conversations WHERE {_IS_BEHIND} ORDER BY indexed_passages > 0, ended - indexed_turns LIMIT ?""",
            (_MAX_CONVERSATIONS,),
        ).fetchall()
        waiting = [(key, identity, ended, _Place(*place)) for key, identity, ended, *place in rows]
        still_wanted = self._unfinished.keys() & {(identity, start) for _, identity, _, start in waiting}
        self._unfinished = {each: self._unfinished[each] for each in still_wanted}
        stretches, room = [], _BATCH_CHARS
        for key, identity, ended, start in waiting:
            stretch, room = self._read_stretch(db, key, identity, ended, start, room)
            stretches.append(stretch)
            if room <= 0:
                break
        return sorted(stretches, key=lambda stretch: stretch.conversation)

    def _read_stretch(
        self, db: Db, key: int, identity: str, ended: int, start: _Place, room: int
    ) -> tuple[Stretch, int]:
        """Also returns the room that is left in the batch."""
        place, entries, read = start, [], []
        for turn in turns.between(db, key, start.turns + 1, ended):
            read.append(turn)
            rest = self._unfinished.pop((identity, place), None) or islice(_entries(db, turn), place.passages, None)
            for entry in rest:
                entries.append(entry)
                place = _Place(place.turns, place.passages + 1, place.total + 1)
                if (room := room - len(entry.text) - _PASSAGE_CHARS) <= 0:
                    self._unfinished[identity, place] = rest
                    break
            else:
                place = _Place(place.turns + 1, 0, place.total)
            if room <= 0:
                break
        left_out = {turn.number for turn in read if not turn.context_chars}
        return Stretch(key, identity, start, place, entries, left_out, sum(turn.replaced for turn in read)), room


def _lagging(db: Db, conversation: int | None = None) -> dict[int, tuple[int, int]]:
    """By conversation, how many turns are indexed and how many have ended."""
    rows = db.execute(
        f"SELECT key, indexed_turns, turn_count - (last_state = 1) FROM conversations "
        f"WHERE {_IS_BEHIND} AND coalesce(key = ?, 1)",
        (conversation,),
    )
    return {key: (indexed, ended) for key, indexed, ended in rows}


def _entries(db: Db, turn: Turn) -> Iterator[_Entry]:
    """The store is read now, and the text is split as the entries are asked for."""
    content = turns.content(db, turn)
    is_opening = turn.number == 1 or not _has_earlier_answer(db, turn)

    def split() -> Iterator[_Entry]:
        is_first = is_opening
        for from_assistant, message in ((False, content.question_text), (True, content.answer_proper)):
            for start, length, salience in split_passages(message, from_user=not from_assistant):
                span, text = Span(turn.number, from_assistant, start, length), message[start : start + length]
                yield _Entry(span, _OPENING_SALIENCE if is_first else salience, index_text(text))
                is_first = False

    return split()


def _has_earlier_answer(db: Db, turn: Turn) -> bool:
    """To another question."""
    found = db.execute(
        "SELECT 1 FROM turns WHERE conversation = ? AND number < ? AND answer_chars "
        "AND coalesce(first_attempt, number) != ? LIMIT 1",
        (turn.conversation, turn.number, turn.first_attempt or turn.number),
    )
    return found.fetchone() is not None


def write_batch(db: Db, stretches: list[Stretch]) -> None:
    passages, words = [], []
    for stretch in filter(partial(_move_on, db), stretches):
        first_key = key_range(stretch.conversation)[0] + stretch.start.total + 1
        for key, (span, salience, text) in enumerate(stretch.entries, first_key):
            passages.append((key, *span, None if span.turn in stretch.left_out else salience))
            words += [key, text]
    insert_rows(db, "passages", passages)
    if words:  # In one statement, since FTS5 writes a segment for each.
        db.execute(f"INSERT INTO words (rowid, text) VALUES {','.join(['(?, ?)'] * len(passages))}", words)


def _move_on(db: Db, stretch: Stretch) -> bool:
    """False if a delete, a restore or a retry has outdated the stretch since it was read."""
    last_turn = stretch.end.turns + bool(stretch.end.passages)
    moved = db.execute(
        """UPDATE conversations SET indexed_turns = ?, indexed_passages = ?, passage_count = ?
        WHERE key = ? AND id = ? AND (indexed_turns, indexed_passages, passage_count) = (?, ?, ?)
        AND (SELECT total(replaced) FROM turns WHERE conversation = ?4 AND number BETWEEN ? AND ?) = ?""",
        (
            *stretch.end,
            *(stretch.conversation, stretch.conversation_id, *stretch.start),
            *(stretch.start.turns + 1, last_turn, stretch.replaced),
        ),
    )
    return bool(moved.rowcount)


def erase(db: Db, conversation: int) -> None:
    """The index keeps no text, so it must be told the words that it is to forget."""
    keys = key_range(conversation)
    history = StoredHistory(db, Conversation(key=conversation))
    rows = db.execute(f"SELECT key, {SPAN_COLUMNS} FROM passages WHERE key BETWEEN ? AND ?", keys).fetchall()
    db.executemany(
        "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)",
        [(key, index_text(history.read(Span._make(span)))) for key, *span in rows],
    )
    db.execute("DELETE FROM passages WHERE key BETWEEN ? AND ?", keys)
