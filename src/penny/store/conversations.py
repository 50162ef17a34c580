"""Conversations, and which one each kind of caller used last."""

from typing import NamedTuple

from penny.errors import Fix, PennyError, Reason
from penny.ids import MIN_PREFIX_CHARS, new_conversation_id
from penny.model.events import State
from penny.store.connection import Db

MAX_TITLE_CHARS = 60


class Conversation(NamedTuple):
    """The default, with key 0, is a conversation that is not stored yet."""

    key: int = 0
    id: str = ""
    name: str | None = None
    title: str = ""
    profile: str = ""
    created_ms: int = 0
    updated_ms: int = 0
    turn_count: int = 0
    # A State, or zero before the first turn.
    last_state: int = 0
    context_turns: int = 0
    context_chars: int = 0
    indexed_turns: int = 0
    origin: str | None = None
    ancestors: str = ""
    system: str | None = None
    is_draft: bool = False

    @property
    def is_busy(self) -> bool:
        return self.last_state == State.RUNNING

    @property
    def ended_turns(self) -> int:
        return self.turn_count - self.is_busy


_STORED = [name for name in Conversation._fields if name != "key"]
_SELECT = f"SELECT {', '.join(Conversation._fields)} FROM conversations"
_INSERT = f"INSERT INTO conversations ({', '.join(_STORED)}) VALUES (:{', :'.join(_STORED)})"


def select(db: Db, condition: str, *values: object) -> list[Conversation]:
    return [Conversation(*row) for row in db.execute(f"{_SELECT} WHERE NOT is_draft AND {condition}", values)]


def drafts(db: Db) -> list[Conversation]:
    return [Conversation(*row) for row in db.execute(f"{_SELECT} WHERE is_draft")]


def publish(db: Db, draft: Conversation, origin: str | None) -> Conversation:
    db.execute("UPDATE conversations SET is_draft = 0, origin = ? WHERE key = ?", (origin, draft.key))
    return draft._replace(is_draft=False, origin=origin)


def get(db: Db, key: int) -> Conversation:
    return select(db, "key = ?", key)[0]


def find(db: Db, id_or_name: str) -> Conversation | None:
    return next(iter(select(db, "(id = ?1 OR name = ?1)", id_or_name)), None)


def require(db: Db, id_or_name: str) -> Conversation:
    if found := find(db, id_or_name):
        return found
    raise PennyError(Reason.NOT_FOUND, f"there is no conversation '{id_or_name}'.", Fix("list_conversations"))


def locate(db: Db, typed: str) -> Conversation:
    """Also takes the start of an id."""
    if len(typed) >= MIN_PREFIX_CHARS and not find(db, typed):
        matches = select(db, "id BETWEEN ?1 AND ?1 || 'g' LIMIT 2", typed)
        if len(matches) > 1:
            raise PennyError(Reason.INVALID_INPUT, f"several conversations start with '{typed}'. Give more of it.")
        if matches:
            return matches[0]
    return require(db, typed)


def by_origin(db: Db, origin: str) -> Conversation | None:
    return next(iter(select(db, "origin = ?", origin)), None)


def used_before(db: Db, updated_ms: int, key: int, limit: int) -> list[Conversation]:
    return select(db, "(updated_ms, key) < (?, ?) ORDER BY updated_ms DESC, key DESC LIMIT ?", updated_ms, key, limit)


def stored_after(db: Db, key: int, limit: int) -> list[Conversation]:
    return select(db, "key > ? ORDER BY key LIMIT ?", key, limit)


def check_name_free(db: Db, name: str, key: int = 0) -> None:
    if name and (other := find(db, name)) and other.key != key:
        raise PennyError(Reason.INVALID_INPUT, f"'{name}' already names another conversation. Choose another name.")


def rename(db: Db, conversation: Conversation, name: str) -> Conversation:
    check_name_free(db, name, conversation.key)
    db.execute("UPDATE conversations SET name = ? WHERE key = ?", (name or None, conversation.key))
    return conversation._replace(name=name or None)


def forks(db: Db) -> list[Conversation]:
    return select(db, "ancestors != ''")


def unused_since(db: Db, ms: int) -> list[Conversation]:
    return select(db, "updated_ms < ? ORDER BY updated_ms, key", ms)


def create(db: Db, draft: Conversation) -> Conversation:
    while not draft.id:
        candidate = new_conversation_id()
        if not find(db, candidate):
            draft = draft._replace(id=candidate)
    return draft._replace(key=db.execute(_INSERT, draft._asdict()).lastrowid or 0)


def title_of(text: str) -> str:
    line = " ".join(text.lstrip()[: MAX_TITLE_CHARS * 4].partition("\n")[0].split())
    return line if len(line) <= MAX_TITLE_CHARS else line[: MAX_TITLE_CHARS - 1].rstrip() + "…"


def save(db: Db, conversation: Conversation) -> None:
    """Store the fields that turns change."""
    db.execute(
        """UPDATE conversations SET title = :title, profile = :profile, updated_ms = :updated_ms,
        turn_count = :turn_count, last_state = :last_state, context_turns = :context_turns,
        context_chars = :context_chars, system = :system WHERE key = :key""",
        conversation._asdict(),
    )


def mark_last_used(db: Db, caller: str, request_id: str) -> None:
    if caller:
        db.execute("REPLACE INTO last_used VALUES (?, ?)", (caller, request_id))


def last_used(db: Db, caller: str) -> tuple[str, Conversation]:
    """The request id that this caller last submitted, and its conversation."""
    row = db.execute(
        "SELECT request_id, conversation FROM last_used JOIN turns USING (request_id) WHERE caller = ?",
        (caller,),
    ).fetchone()
    if row is None:
        where = "from a terminal" if caller == "terminal" else "without a terminal"
        raise PennyError(
            Reason.NOT_FOUND,
            f"there is no last turn: nothing was asked {where} yet, or it was deleted. Name a conversation or "
            "request id.",
            Fix("list_conversations"),
        )
    return row[0], get(db, row[1])
