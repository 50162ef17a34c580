"""Named facts about the store as a whole."""

from penny.store.connection import Db

STARTER_NOTICE_SHOWN = "starter-notice-shown"
# Text was deleted, and the files have not been rewritten since.
SCRUB_NEEDED = "scrub-needed"
# Followed by the id of a deleted conversation that the copies kept by restores may still hold.
ERASE_FROM_COPIES = "erase:"
# Followed by the name of a kept copy whose spending and request ids are in this store.
CARRIED_FROM = "carried:"


def put(db: Db, name: str) -> bool:
    """True if the flag was not already set."""
    return bool(db.execute("INSERT OR IGNORE INTO flags VALUES (?)", (name,)).rowcount)


def is_set(db: Db, name: str) -> bool:
    return db.execute("SELECT 1 FROM flags WHERE name = ?", (name,)).fetchone() is not None


def starting(db: Db, prefix: str) -> list[str]:
    """The rest of each name that starts so."""
    return [
        name.removeprefix(prefix)
        for (name,) in db.execute("SELECT name FROM flags WHERE instr(name, ?) = 1", (prefix,))
    ]


def clear(db: Db, *names: str) -> None:
    db.executemany("DELETE FROM flags WHERE name = ?", [(name,) for name in names])
