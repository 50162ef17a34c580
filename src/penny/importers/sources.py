"""Tells what a file holds, and reads it."""

import io
import lzma
import re
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import IO

from penny.errors import PennyError, Reason
from penny.importers import archive, chatgpt, claude, jsonstream, llm
from penny.importers.transcript import Item, Skipped, skipped
from penny.importers.unzipping import open_member
from penny.limits import MAX_IMPORT_ITEM_CHARS, MAX_IMPORT_USELESS_ITEMS, MAX_IMPORT_ZIP_RATIO
from penny.v1 import assistant_pb2 as pb

_EXPORT_NAME = re.compile(r"conversations(-\d+)?\.json", re.IGNORECASE)
_KNOWN = "Penny reads its own JSON Lines, ChatGPT and Claude exports, and llm's logs.db"
_START_CHARS = 4096
_FAULTS = (ValueError, OSError, EOFError, RuntimeError, sqlite3.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
# Real exports unpack to about ten times their size, and about a tenth of that is conversation.
_MAX_WASTE_RATIO = 100


class _Harvest:
    """Refuses a file that takes much reading and gives little, as one made to exhaust its reader does."""

    def __init__(self, file_bytes: int) -> None:
        self._justified_bytes = file_bytes
        self._seen: set[int] = set()
        self._useless = 0

    def add(self, item: Item, unpacked_bytes: int) -> None:
        if isinstance(item, Skipped) or (identity := _identity(item)) in self._seen:
            self._useless += 1
        else:
            self._seen.add(identity)
            self._justified_bytes += item.ByteSize()
        if self._useless > MAX_IMPORT_USELESS_ITEMS + len(self._seen):
            raise ValueError(f"over {MAX_IMPORT_USELESS_ITEMS} of its items are repeats, or no conversations")
        if unpacked_bytes > MAX_IMPORT_ITEM_CHARS + _MAX_WASTE_RATIO * self._justified_bytes:
            raise ValueError("next to nothing of what it unpacks to is conversation")


def _identity(part: pb.ImportPart) -> int:
    first = part.turns[0].number if part.turns else part.pins[0].text if part.pins else None
    return hash((part.conversation.id, part.conversation.origin, first))


def read(path: Path, progress: Callable[[float], None]) -> Iterator[Item]:
    """`progress` takes the share that is done. What came before a fault in the file has been yielded."""
    try:
        yield from _read(path, progress)
    except UnicodeDecodeError:
        raise PennyError(Reason.INVALID_INPUT, f"{path} is not UTF-8 text. {_KNOWN}.") from None
    except MemoryError:
        raise PennyError(Reason.INVALID_INPUT, f"cannot import {path}: an item is too large for the memory.") from None
    except _FAULTS as error:
        cause = getattr(error, "strerror", None) or error
        raise PennyError(Reason.INVALID_INPUT, f"cannot import {path}: {cause}.") from None


def _read(path: Path, progress: Callable[[float], None]) -> Iterator[Item]:
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if _EXPORT_NAME.fullmatch(file.name))
        sized = [(partial(_open, file), file.stat().st_size) for file in files]
        yield from _read_all(sized, sum(size for _, size in sized), progress)
        return
    if not path.is_file():
        raise ValueError("it is not a regular file" if path.exists() else "there is no such file")
    file_bytes = path.stat().st_size
    with path.open("rb") as file:
        magic = file.read(16)
    if magic == b"SQLite format 3\0":
        yield from llm.read(path, progress)
    elif magic.startswith(b"PK"):
        with zipfile.ZipFile(path) as zipped:
            members = [m for m in zipped.infolist() if _EXPORT_NAME.fullmatch(re.split(r"[/\\]", m.filename)[-1])]
            # No member is read past the size that it states.
            if sum(m.file_size for m in members) > max(MAX_IMPORT_ITEM_CHARS, MAX_IMPORT_ZIP_RATIO * file_bytes):
                raise ValueError(f"it unpacks to over {MAX_IMPORT_ZIP_RATIO} times its size, which no export does")
            yield from _read_all(
                [(partial(open_member, zipped, m), m.file_size) for m in members], file_bytes, progress
            )
    else:
        yield from _read_all([(partial(_open, path), file_bytes)], file_bytes, progress)


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _read_all(
    files: Sequence[tuple[Callable[[], IO[bytes]], int]], stored_bytes: int, progress: Callable[[float], None]
) -> Iterator[Item]:
    if not files:
        raise ValueError("it holds no conversations.json")
    done, total = 0, sum(size for _, size in files)
    found = _Harvest(stored_bytes)
    for open_file, size in files:
        with open_file() as file:
            text = io.TextIOWrapper(file, encoding="utf-8-sig")
            for item in _read_text(text):
                found.add(item, done + file.tell())
                progress((done + file.tell()) / max(total, 1))
                yield item
        done += size


def _read_text(file: io.TextIOWrapper) -> Iterator[Item]:
    first_chars = file.read(_START_CHARS)
    start = first_chars.lstrip()
    if re.match(r'\{\s*"penny_export"', start):
        *whole_lines, begun = first_chars.split("\n")
        read_line = partial(file.readline, MAX_IMPORT_ITEM_CHARS + 1)
        yield from archive.read(chain(whole_lines, [begun + read_line()], iter(read_line, "")))
    elif start.startswith(("[", "{")):
        yield from map(_conversation, jsonstream.items(file, start), count(1))
    else:
        raise ValueError(f"it is not an export. {_KNOWN}")


def _conversation(data: object, number: int) -> Item:
    """One that is damaged must not cost the rest."""
    if not (isinstance(data, dict) and data.keys() & {"mapping", "chat_messages"}):
        return Skipped(f"item {number}", "it is neither a ChatGPT nor a Claude conversation")
    try:
        return chatgpt.read(data) if "mapping" in data else claude.read(data)
    except ValueError as error:
        return skipped(str(data.get("title") or data.get("name") or f"conversation {number}"), str(error))
