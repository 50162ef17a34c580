"""Tells what a file holds, and reads it."""

import io
import re
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from penny.errors import PennyError, Reason
from penny.importers import archive, chatgpt, claude, jsonstream, llm
from penny.importers.transcript import Item, Skipped
from penny.limits import MAX_IMPORT_ITEM_CHARS

_EXPORT_NAME = re.compile(r"conversations(-\d+)?\.json", re.IGNORECASE)
_KNOWN = "Penny reads its own JSON Lines, ChatGPT and Claude exports, and llm's logs.db"
_START_CHARS = 4096
_FAULTS = (ValueError, OSError, EOFError, RuntimeError, sqlite3.Error, zipfile.BadZipFile, zlib.error)


def read(path: Path, progress: Callable[[float], None]) -> Iterator[Item]:
    """`progress` takes the share that is done. What came before a fault in the file has been yielded."""
    try:
        yield from _read(path, progress)
    except UnicodeDecodeError:
        raise PennyError(Reason.INVALID_INPUT, f"{path} is not UTF-8 text. {_KNOWN}.") from None
    except _FAULTS as error:
        cause = getattr(error, "strerror", None) or error
        raise PennyError(Reason.INVALID_INPUT, f"cannot import {path}: {cause}.") from None


def _read(path: Path, progress: Callable[[float], None]) -> Iterator[Item]:
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if _EXPORT_NAME.fullmatch(file.name))
        yield from _read_all([(partial(_open, file), file.stat().st_size) for file in files], progress)
        return
    if not path.is_file():
        raise ValueError("it is not a regular file" if path.exists() else "there is no such file")
    with path.open("rb") as file:
        magic = file.read(16)
    if magic == b"SQLite format 3\0":
        yield from llm.read(path, progress)
    elif magic.startswith(b"PK"):
        with zipfile.ZipFile(path) as zipped:
            members = [m for m in zipped.infolist() if _EXPORT_NAME.fullmatch(re.split(r"[/\\]", m.filename)[-1])]
            yield from _read_all([(partial(zipped.open, member), member.file_size) for member in members], progress)
    else:
        yield from _read_all([(partial(_open, path), path.stat().st_size)], progress)


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _read_all(files: list[tuple[Callable[[], IO[bytes]], int]], progress: Callable[[float], None]) -> Iterator[Item]:
    if not files:
        raise ValueError("it holds no conversations.json")
    done, total = 0, sum(size for _, size in files)
    for open_file, size in files:
        with open_file() as file:
            for item in _read_text(io.TextIOWrapper(file, encoding="utf-8-sig")):
                progress((done + (size if file.closed else file.tell())) / max(total, 1))
                yield item
        done += size


def _read_text(file: io.TextIOWrapper) -> Iterator[Item]:
    start = file.read(_START_CHARS).lstrip()
    if re.match(r'\{\s*"penny_export"', start):
        file.seek(0)
        yield from archive.read(iter(partial(file.readline, MAX_IMPORT_ITEM_CHARS + 1), ""))
    elif start.startswith(("[", "{")):
        for number, data in enumerate(jsonstream.items(file, start), 1):
            yield _conversation(data, number)
    else:
        raise ValueError(f"it is not an export. {_KNOWN}")


def _conversation(data: object, number: int) -> Item:
    """One that is damaged must not cost the rest."""
    if not (isinstance(data, dict) and data.keys() & {"mapping", "chat_messages"}):
        return Skipped(f"item {number}", "it is neither a ChatGPT nor a Claude conversation")
    try:
        return chatgpt.read(data) if "mapping" in data else claude.read(data)
    except ValueError as error:
        return Skipped(str(data.get("title") or data.get("name") or f"conversation {number}"), str(error))
