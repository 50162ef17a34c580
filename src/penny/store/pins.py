"""Facts and turns that the owner wants in every prompt."""

from hashlib import blake2b
from typing import NamedTuple

from penny.errors import Fix, PennyError, Reason
from penny.store import flags
from penny.store.connection import Db


class Pin(NamedTuple):
    key: int
    conversation: int | None
    is_global: bool
    turn: int
    text: str


def active(db: Db, conversation: int) -> list[Pin]:
    """The global pins and this conversation's, oldest first."""
    rows = db.execute(
        f"SELECT {', '.join(Pin._fields)} FROM pins WHERE (is_global = 1 OR conversation = ?) AND NOT removed",
        (conversation,),
    )
    return sorted(map(Pin._make, rows))


def add(db: Db, conversation: int, text: str, *, is_global: bool, turn: int) -> Pin:
    """Pinning the same text twice gives the first pin."""
    for pin in active(db, conversation):
        if pin.text == text and pin.is_global == is_global:
            return pin
    values = conversation or None, is_global, turn, text
    cursor = db.execute("INSERT INTO pins (conversation, is_global, turn, text) VALUES (?, ?, ?, ?)", values)
    return Pin(cursor.lastrowid or 0, *values)


def remove(db: Db, key: int) -> Pin:
    row = db.execute(f"SELECT {', '.join(Pin._fields)} FROM pins WHERE key = ? AND NOT removed", (key,)).fetchone()
    if row is None:
        raise PennyError(Reason.NOT_FOUND, f"there is no pin {key}.", Fix("list_pins"))
    pin = Pin._make(row)
    if pin.is_global:
        db.execute("INSERT OR IGNORE INTO removed_pins VALUES (?)", (_digest(pin.text),))
    if pin.turn and pin.conversation is None:  # It holds what is left of a deleted conversation.
        db.execute("DELETE FROM pins WHERE key = ?", (key,))
        flags.put(db, flags.SCRUB_NEEDED)
    else:
        db.execute("UPDATE pins SET removed = 1 WHERE key = ?", (key,))
    return pin


def was_removed(db: Db, conversation: int, text: str) -> bool:
    """`conversation` is 0 for a global pin, whose row may be gone."""
    query = "SELECT 1 FROM pins WHERE removed AND text = ?2 AND iif(is_global, 0, conversation) = ?1"
    found = db.execute(
        f"{query} UNION ALL SELECT 1 FROM removed_pins WHERE ?1 = 0 AND digest = ?3",
        (conversation, text, _digest(text)),
    )
    return found.fetchone() is not None and all(pin.text != text for pin in active(db, conversation))


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


def text_of(db: Db, key: int) -> str:
    row = db.execute("SELECT text FROM pins WHERE key = ?", (key,)).fetchone()
    return str(row[0]) if row else "(deleted since)"
