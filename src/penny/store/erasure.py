"""Removes a conversation from the store's rows, and then from the bytes of its files."""

from contextlib import closing
from pathlib import Path

from penny.store import flags, history, recipes, schema
from penny.store.connection import Db


def erase_rows(db: Db, conversation: int) -> None:
    """The ledger is left alone, and each request id leaves a tombstone."""
    history.unindex(db, conversation)
    request_ids = "SELECT request_id FROM turns WHERE conversation = ?1 AND request_id IS NOT NULL"
    for statement in (
        f"INSERT OR IGNORE INTO deleted_requests {request_ids}",
        f"DELETE FROM last_used WHERE request_id IN ({request_ids})",
        "DELETE FROM turns WHERE conversation = ?1",
        "DELETE FROM frames WHERE conversation = ?1",
        "DELETE FROM pins WHERE conversation = ?1 AND (removed OR NOT is_global)",
        "UPDATE pins SET conversation = NULL WHERE conversation = ?1",
        "DELETE FROM conversations WHERE key = ?1",
    ):
        db.execute(statement, (conversation,))
    # A global pin that was removed is kept only for as long as a past prompt holds it.
    if removed := {key for (key,) in db.execute("SELECT key FROM pins WHERE removed AND conversation IS NULL")}:
        db.executemany("DELETE FROM pins WHERE key = ?", [(key,) for key in removed - recipes.pins_in_use(db)])
    flags.put(db, flags.SCRUB_NEEDED)


def rewrite(db: Db, path: Path) -> None:
    """Deleted words linger in old segments of the index, and in the slack of pages that were once rearranged."""
    for backup in schema.own_backups(path):
        backup.unlink(missing_ok=True)
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
    db.execute("VACUUM")


def empty_log(db: Db) -> bool:
    """False while a reader still needs the write-ahead log. Waiting for it here would hold up every commit."""
    (patience_ms,) = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute("PRAGMA busy_timeout = 20")
    try:
        with closing(db.execute("PRAGMA wal_checkpoint(TRUNCATE)")) as checkpoint:
            return not checkpoint.fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience_ms}")
