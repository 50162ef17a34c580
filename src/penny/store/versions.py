"""Refuses a store that Penny must not touch, and brings any other up to date."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from penny.errors import PennyError, Reason
from penny.paths import replace_private_file
from penny.store import format_1
from penny.store.connection import Db, connect, corrupt_store, vacuum

APPLICATION_ID = int.from_bytes(b"Pnny")
MIN_SQLITE_VERSION = (3, 37)
# Applied in order of name; the count is the store's version. A released one is never edited.
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
_ALWAYS_CHECKED_BYTES = 16 * 2**20


def inspect(path: Path) -> int:
    """The store's version, found without writing to it."""
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        raise PennyError(
            Reason.STORE_FAULT,
            f"this Python has SQLite {sqlite3.sqlite_version}; Penny needs one with 3.37 or later.",
        )
    if not path.exists():
        return 0
    with closing(connect(path, writable=False)) as db:
        version = version_of(db, path)
        if not _is_sealed(path) and (damage := find_damage(db)):
            raise corrupt_store(path, damage)
        return version


def version_of(db: Db, path: Path) -> int:
    version, application, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise PennyError(Reason.STORE_FAULT, f"{path} is not a Penny store, and is untouched.")
    if version > len(MIGRATIONS):
        raise PennyError(
            Reason.STORE_FAULT,
            f"the store {path} has version {version}, from a newer Penny; this one knows up to "
            f"{len(MIGRATIONS)}. Upgrade Penny. The store is untouched.",
        )
    return int(version)


def seal(path: Path) -> None:
    """Note a large store's state on closing. If that is unchanged, the next start need not read every page."""
    with suppress(OSError):
        if path.stat().st_size > _ALWAYS_CHECKED_BYTES:
            replace_private_file(path.with_suffix(".seal"), _stamp(path))


def unseal(path: Path) -> None:
    """Writes go to the log first, so after a crash the file alone would still match its seal."""
    path.with_suffix(".seal").unlink(missing_ok=True)


def _is_sealed(path: Path) -> bool:
    log = path.with_name(f"{path.name}-wal")
    with suppress(OSError):
        is_logged = log.exists() and log.stat().st_size
        return not is_logged and path.with_suffix(".seal").read_bytes() == _stamp(path).encode()
    return False


def _stamp(path: Path) -> str:
    found = path.stat()
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}\n"


def find_damage(db: Db, *, thorough: bool = False) -> str | None:
    (verdict,) = db.execute("PRAGMA integrity_check(1)" if thorough else "PRAGMA quick_check(1)").fetchone()
    return None if verdict == "ok" else " ".join(verdict.split())


def migrate(db: Db, version: int, backup: Path | None = None) -> None:
    """All the migrations are one transaction, so a failure leaves a store that the older Penny still opens."""
    if version == len(MIGRATIONS):
        return
    if version and backup:
        copy_store(db, backup)
    for name, function in format_1.SQL_FUNCTIONS.items():
        db.create_function(name, 1, function)
    script = "\n".join(migration.read_text(encoding="utf-8") for migration in MIGRATIONS[version:])
    try:
        db.executescript(
            f"BEGIN IMMEDIATE;\n{script}\n"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {len(MIGRATIONS)}; COMMIT;"
        )
    finally:
        db.rollback()
    if version:
        with suppress(sqlite3.OperationalError):  # It only gives back the room of the old tables.
            vacuum(db)


def backup_path(path: Path, label: str) -> Path:
    return path.with_name(f"{path.name}.{label}.backup")


def own_backups(path: Path) -> list[Path]:
    """Those made before a migration, and any that a crash left half made, half sent or half restored."""
    patterns = [f"*{path.name}.{label}.backup*" for label in ("v[0-9]*", "sending", "restoring")]
    return list({found for pattern in (*patterns, f".{path.name}.*.partial*") for found in path.parent.glob(pattern)})


def copy_store(db: Db, target: Path) -> None:
    """Write one consistent, synced snapshot. The target appears whole or not at all."""
    draft = target.with_name(f".{target.name}.partial")
    draft.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(draft)) as copy:
            db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
