"""Readies a backup to become the store, and carries over what a restore must not undo: spending and used ids."""

import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from penny.errors import Fix, PennyError, Reason
from penny.store import files, flags, ledger, versions
from penny.store.connection import Db, connect

_SPARE_BYTES = 2**20
_Row = dict[str, Any]
# What tells one hold from another in any copy of the store.
_IDENTITY = ("request_id", "admitted_ms")


class Contents(NamedTuple):
    conversations: int
    turns: int
    last_used_ms: int


@dataclass
class Carried:
    micros: int = 0
    request_ids: int = 0
    # What could not be carried over, and why.
    gaps: list[str] = field(default_factory=list)


def stage(backup: Path, store: Path, *, validate_only: bool) -> Contents:
    """Check a copy of the backup, and unless only asked for that, make the copy the incoming store."""
    draft = versions.backup_path(store, "restoring")
    try:
        if not backup.is_file():
            raise ValueError("it is not a regular file" if backup.exists() else "there is no such file")
        if store.exists() and backup.samefile(store):
            raise ValueError("it is the store that is in use")
        with closing(connect(backup, writable=False)) as source:
            if not (version := versions.version_of(source, backup)):
                raise ValueError("it is empty")
            versions.copy_store(source, draft)
        with closing(connect(draft, writable=True)) as db:
            if damage := versions.find_damage(db, thorough=True):
                raise ValueError(f"it is damaged ({damage})")
            versions.migrate(db, version)
            query = "SELECT count(*), total(turn_count), max(updated_ms) FROM conversations WHERE NOT is_draft"
            contents = Contents(*(int(figure or 0) for figure in db.execute(query).fetchone()))
        # For the new store's log and the ledger's newer rows, which are written only once there is no way back.
        needed = _SPARE_BYTES + (store.stat().st_size // 4 if store.exists() else 0)
        if shutil.disk_usage(store.parent).free < needed:
            raise ValueError(f"beside its copy, {needed / 2**20:.0f} MiB must be free in {store.parent}")
        if not validate_only:
            draft.rename(files.incoming_path(store))
        return contents
    except (ValueError, OSError, sqlite3.Error, PennyError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise PennyError(
            Reason.INVALID_INPUT,
            f"cannot restore {backup}: {cause}. Nothing was changed. It takes a whole backup file, and "
            "free space for a copy of it.",
            Fix("make_backup"),
        ) from None
    finally:
        for path in files.with_companions(draft):
            path.unlink(missing_ok=True)


def carry_over(db: Db, store: Path) -> Carried:
    """From each kept copy that this store has not yet drawn on. A damaged one gives what can still be read."""
    carried = Carried()
    for path in files.kept_copies(store):
        if flags.put(db, flags.CARRIED_FROM + path.name):
            kept = _Salvage(path)
            carried.micros += _carry_ledger(db, kept)
            carried.request_ids += _carry_request_ids(db, kept)
            if path.name.endswith(files.REMNANT):
                kept.damage = "another program wrote over that store while it was in use"
            if kept.damage:
                carried.gaps.append(
                    f"{path} could not all be read ({kept.damage}), so some or all of the spending and request ids "
                    "since the backup were not carried over: that money can be spent again, and those ids can "
                    "generate again."
                )
    return carried


class _Salvage:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.damage = ""

    def rows(self, table: str, columns: str = "*") -> Iterator[_Row]:
        """As many as can be read. A table that its format lacks has none."""
        try:
            with closing(connect(self._path, writable=False)) as db:
                db.execute("PRAGMA writable_schema = ON")  # Lets SQLite read a file that was cut short.
                if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'holds'").fetchone():
                    self.damage = "it holds no ledger"
                elif db.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (table,)).fetchone():
                    db.row_factory = sqlite3.Row
                    yield from map(dict, db.execute(f"SELECT {columns} FROM {table}"))
        except sqlite3.Error as error:
            self.damage = str(error)


def _carry_ledger(db: Db, kept: _Salvage) -> int:
    counted = "SELECT total(spent + held + unresolved) FROM totals"
    (before,) = db.execute(counted).fetchone()
    scopes = {row["key"]: row["body"] for row in kept.rows("scopes")}
    stopped = {row["hold"] for row in kept.rows("unresolved_holds") if row.get("is_stopped")}
    entries = defaultdict(list)
    for entry in kept.rows("entries"):
        entries[entry["hold"]].append({"stage": entry.get("step")} | entry)  # Its name in format 1.
    known = {tuple(identity): key for key, *identity in db.execute(f"SELECT key, {', '.join(_IDENTITY)} FROM holds")}
    for hold in kept.rows("holds"):
        old_key, key = hold.pop("key"), known.get(tuple(hold.get(name) for name in _IDENTITY))
        if key is None:
            hold["scope"] = ledger.scope_key(db, scopes.get(hold.get("scope"), "{}"))
            key = _insert(db, kept, "holds", hold)
        for entry in entries[old_key] if key else ():
            if entry["stage"] == 1 or db.execute("SELECT 1 FROM unresolved_holds WHERE hold = ?", (key,)).fetchone():
                _insert(db, kept, "entries", entry | {"hold": key})
        if key and old_key in stopped:
            ledger.mark_stopped(db, key)
    # No turn is left to end these, so their cost is unknown.
    db.execute(
        """INSERT INTO entries (hold, stage, kind, charged_micros, at_ms, estimate_micros)
        SELECT key, 1, iif(micros, 'unresolved', 'settled'), 0, admitted_ms, micros FROM holds
        WHERE key NOT IN (SELECT hold FROM entries)
        AND key NOT IN (SELECT hold FROM steps WHERE outcome IS NULL AND hold)"""
    )
    for overrun in kept.rows("overruns"):
        ledger.note_overrun(db, **overrun)
    for day in kept.rows("budget_day"):
        ledger.adopt_day(db, day["day"], day["ends_ms"], day.get("carries", "[]"))
    return max(0, int(db.execute(counted).fetchone()[0] - before))


def _carry_request_ids(db: Db, kept: _Salvage) -> int:
    used = (
        row["request_id"] for table in ("holds", "turns", "deleted_requests") for row in kept.rows(table, "request_id")
    )
    return db.executemany(
        "INSERT OR IGNORE INTO deleted_requests SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM turns WHERE request_id = ?1)",
        ((request_id,) for request_id in used if isinstance(request_id, str)),
    ).rowcount


def _insert(db: Db, kept: _Salvage, table: str, row: _Row) -> int | None:
    columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,)) if name in row]
    try:
        query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES (:{', :'.join(columns)}) ON CONFLICT DO NOTHING"
        return db.execute(query, row).lastrowid
    except sqlite3.IntegrityError as error:
        kept.damage = str(error)
        return None
