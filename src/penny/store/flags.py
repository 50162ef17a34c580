"""Named facts about the store as a whole."""

from penny.store.connection import Db

STARTER_NOTICE_SHOWN = "starter-notice-shown"
# Text was deleted, and the files have not been rewritten since.
SCRUB_NEEDED = "scrub-needed"


def unfinished_fork(conversation: str) -> str:
    """If a crash leaves it set, sending the same request again completes the copy."""
    return f"unfinished-fork:{conversation}"


def put(db: Db, name: str) -> bool:
    """True if the flag was not already set."""
    return bool(db.execute("INSERT OR IGNORE INTO flags VALUES (?)", (name,)).rowcount)


def is_set(db: Db, name: str) -> bool:
    return db.execute("SELECT 1 FROM flags WHERE name = ?", (name,)).fetchone() is not None


def clear(db: Db, name: str) -> None:
    db.execute("DELETE FROM flags WHERE name = ?", (name,))
