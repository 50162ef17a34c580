"""llm's logs.db. One file can hold both generations of its tables, and one conversation can span them."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from penny.importers.jsonstream import check_size
from penny.importers.transcript import Item, Said, skipped, time_ms, transcript
from penny.limits import MAX_IMPORT_ITEM_CHARS

_CHAIN = """WITH RECURSIVE chain(hash, parent_hash, role) AS (
    SELECT hash, parent_hash, role FROM messages WHERE hash = ?
    UNION SELECT m.hash, m.parent_hash, m.role FROM messages m JOIN chain ON m.hash = chain.parent_hash
) SELECT hash, role FROM chain"""


def read(path: Path, progress: Callable[[float], None]) -> Iterator[Item]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
        db.execute("PRAGMA temp_store = MEMORY")  # A large sort would put text in the system's temporary folder.
        file_bytes = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        # A computed column can make a value of any size, though no stored one is larger than its file.
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(file_bytes, 4 * MAX_IMPORT_ITEM_CHARS))
        log = _Log(db, file_bytes + MAX_IMPORT_ITEM_CHARS)
        for number, thread in enumerate(log.ids):
            progress(number / len(log.ids))
            try:
                yield log.conversation(thread)
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
                yield skipped(thread, "its rows are not as llm writes them")


class _Log:
    def __init__(self, db: sqlite3.Connection, max_bytes: int) -> None:
        """`max_bytes` bounds the text of one conversation, which can name one stored fragment any number of times."""
        self._max_bytes = self._bytes_left = max_bytes
        db.text_factory = self._decode
        db.row_factory = lambda cursor, row: dict(zip((column[0] for column in cursor.description), row, strict=True))
        self._db = db
        self._tables = {row["name"] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not self._tables & {"responses", "threads"}:
            raise ValueError("it is an SQLite file, but not llm's logs.db. A Penny backup is restored, not imported")
        self._threads = {row["id"]: row for row in self._rows("threads", "*")}
        self._responses: dict[str, list[str]] = defaultdict(list)
        for row in self._rows("responses", "id, conversation_id", "ORDER BY id"):
            self._responses[row["conversation_id"] or row["id"]].append(row["id"])
        self._turns = {
            row["tip_message_hash"]: row for row in self._rows("turns", "tip_message_hash, model, datetime_utc")
        }
        self._newer_ids = {row["id"] for row in self._rows("turns", "id")}
        self.ids = sorted(map(str, self._threads.keys() | self._responses.keys()))

    def conversation(self, identity: str) -> Item:
        self._bytes_left = self._max_bytes
        system, older = "", []
        for key in self._responses[identity]:
            if key not in self._newer_ids:
                (row,) = self._rows("responses", "*", "WHERE id = ?", key)
                at_ms = time_ms(row.get("datetime_utc"))
                system = self._with_fragments("system", row) or system
                older.append(Said(True, self._with_fragments("prompt", row), at_ms))
                older.append(Said(False, row["response"] or "", at_ms, row["model"] or "", row.get("reasoning") or ""))
        thread, newer = self._threads.get(identity, {}), []
        has_chain = thread and "messages" in self._tables  # A view of that name could run for ever.
        for message in (
            reversed(self._db.execute(_CHAIN, (thread["tip_message_hash"],)).fetchall()) if has_chain else ()
        ):
            said = self._said(message)
            if message["role"] == "system":
                system = said.text
            elif message["role"] in ("user", "assistant"):
                newer.append(said)
        # A thread that went on from the older tables repeats their messages, without times or models.
        repeated = 0
        while repeated < min(len(older), len(newer)) and older[repeated].text.strip() == newer[repeated].text.strip():
            repeated += 1
        created_ms = older[0].at_ms if older else time_ms(thread.get("datetime_utc"))
        return transcript(f"llm:{identity}", "", created_ms, _timed(older + newer[repeated:]), system)

    def _decode(self, data: bytes) -> str:
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise sqlite3.DataError("one conversation has far more text than the whole file")
        return data.decode(errors="replace")

    def _said(self, message: dict[str, Any]) -> Said:
        texts: dict[str, str] = defaultdict(str)
        for part in self._rows("parts", "*", "WHERE message_hash = ? ORDER BY position", message["hash"]):
            check_size(part["payload"] or "", "a part")
            payload = json.loads(part["payload"] or "{}")
            pieces = (
                p["literal"] if "literal" in p else self._fragment(p["fragment"]) for p in payload.get("text_ref", ())
            )
            texts[part["type"]] += part["text"] or "".join(pieces) or payload.get("text") or ""
        turn = self._turns.get(message["hash"], {})
        at_ms, model = time_ms(turn.get("datetime_utc")), turn.get("model") or ""
        return Said(message["role"] == "user", texts["text"], at_ms, model, texts["reasoning"])

    def _with_fragments(self, column: str, response: dict[str, Any]) -> str:
        links = self._rows(f"{column}_fragments", "*", 'WHERE response_id = ? ORDER BY "order"', response["id"])
        return "\n".join(filter(None, [*(self._fragment(link["fragment_id"]) for link in links), response[column]]))

    def _fragment(self, key: int) -> str:
        return "".join(row["content"] for row in self._rows("fragments", "content", "WHERE id = ?", key))

    def _rows(self, table: str, columns: str, condition: str = "", *values: object) -> list[dict[str, Any]]:
        if table not in self._tables:
            return []
        return self._db.execute(f"SELECT {columns} FROM {table} {condition}", values).fetchall()


def _timed(messages: list[Said]) -> list[Said]:
    """In the newer tables only answers have a time, so a question takes its answer's."""
    following = [*messages[1:], Said(False, "")]
    return [said._replace(at_ms=said.at_ms or after.at_ms) for said, after in zip(messages, following, strict=False)]
