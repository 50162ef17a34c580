"""Facts and turns that the owner wants in every prompt."""

from typing import NamedTuple

from penny.errors import PennyError, Reason
from penny.store import flags
from penny.store.connection import Db
from penny.v1 import assistant_pb2 as pb


class Pin(NamedTuple):
    key: int
    conversation: int | None
    is_global: bool
    turn: int
    text: str

    def message(self) -> pb.Pin:
        return pb.Pin(id=self.key, text=self.text, is_global=self.is_global, turn=self.turn)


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
        raise PennyError(Reason.NOT_FOUND, f"there is no pin {key}. `penny pin` lists them.")
    pin = Pin._make(row)
    if pin.turn and pin.conversation is None:  # It holds what is left of a deleted conversation.
        db.execute("DELETE FROM pins WHERE key = ?", (key,))
        flags.put(db, flags.SCRUB_NEEDED)
    else:
        db.execute("UPDATE pins SET removed = 1 WHERE key = ?", (key,))
    return pin


def text_of(db: Db, key: int) -> str:
    row = db.execute("SELECT text FROM pins WHERE key = ?", (key,)).fetchone()
    return str(row[0]) if row else "(deleted since)"
