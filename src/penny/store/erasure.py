"""Removes a conversation from the store's rows, and then from the bytes of its files."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from penny.errors import PennyError
from penny.store import conversations, flags, index, parts, recipes, turns, versions
from penny.store.connection import Db, connect, is_corruption, store_fault, vacuum


def erase_rows(db: Db, *keys: int) -> None:
    """Takes conversations' keys. The ledger is left alone, and each request id leaves a tombstone."""
    if not keys:
        return
    for conversation in keys:
        _erase_own_rows(db, conversation)
    # A global pin that was removed is kept only for as long as a past prompt holds it.
    if removed := {key for (key,) in db.execute("SELECT key FROM pins WHERE removed AND conversation IS NULL")}:
        db.executemany("DELETE FROM pins WHERE key = ?", [(key,) for key in removed - recipes.pins_in_use(db)])
    flags.put(db, flags.SCRUB_NEEDED)


def _erase_own_rows(db: Db, conversation: int) -> None:
    index.erase(db, conversation)
    request_ids = "SELECT request_id FROM turns WHERE conversation = ?1 AND request_id IS NOT NULL"
    db.execute(f"INSERT OR IGNORE INTO deleted_requests {request_ids}", (conversation,))
    db.execute(f"DELETE FROM last_used WHERE request_id IN ({request_ids})", (conversation,))
    turns.erase(db, conversation)
    for statement in (
        "DELETE FROM preambles WHERE conversation = ?1",
        "DELETE FROM pins WHERE conversation = ?1 AND (removed OR NOT is_global)",
        "UPDATE pins SET conversation = NULL WHERE conversation = ?1",
        "DELETE FROM conversations WHERE key = ?1",
    ):
        db.execute(statement, (conversation,))


def erase_drafts(db: Db, involving: str = "") -> None:
    """The one with this id, and those being copied from it; by default all."""
    for draft in conversations.drafts(db):
        if involving in f"{draft.ancestors} {draft.id}":
            erase_rows(db, draft.key)


def erase_unclaimed(db: Db) -> None:
    """Texts that a crash left without their turns."""
    parts.remove_unclaimed(db)
    flags.put(db, flags.SCRUB_NEEDED)


def erase_from_copy(path: Path, ids: Collection[str]) -> bool:
    """For a store that a restore set aside. False if it is damaged, or no store that this Penny can write to."""
    try:
        _erase_from_copy(path, ids)
    except (sqlite3.Error, PennyError) as error:
        if isinstance(error, sqlite3.Error) and not is_corruption(error):
            raise store_fault(path, error) from error
        return False
    return True


def _erase_from_copy(path: Path, ids: Collection[str]) -> None:
    version = versions.inspect(path)
    with closing(connect(path, writable=True)) as db:
        versions.migrate(db, version)
        db.execute("BEGIN IMMEDIATE")
        erase_drafts(db)
        parts.remove_unclaimed(db)
        keys = [found.key for each in ids for found in conversations.select(db, "id = ?", each)]
        db.executemany("DELETE FROM pins WHERE conversation = ?", [(key,) for key in keys])
        erase_rows(db, *keys)
        db.commit()
        if flags.is_set(db, flags.SCRUB_NEEDED):
            rewrite(db)
            flags.clear(db, flags.SCRUB_NEEDED)
        db.execute("PRAGMA journal_mode = DELETE")  # Empties the log, or fails if another program is reading.


def rewrite(db: Db) -> None:
    """Deleted words linger in old segments of the index, and in the slack of pages that were once rearranged."""
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
    vacuum(db)


def empty_log(db: Db) -> bool:
    """False while a reader still needs the write-ahead log. Waiting for it here would hold up every commit."""
    (patience_ms,) = db.execute("PRAGMA busy_timeout").fetchone()
    db.execute("PRAGMA busy_timeout = 20")
    try:
        with closing(db.execute("PRAGMA wal_checkpoint(TRUNCATE)")) as checkpoint:
            return not checkpoint.fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience_ms}")
