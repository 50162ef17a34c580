"""Sets and removes keys in a TOML text, and leaves the rest of the text as it is."""

import json
import re
import tomllib
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable


class LayoutError(Exception):
    """The edit would have changed the meaning of something else."""


class Document:
    """tomlkit can misplace a key among dotted keys, so each edit is checked against the same edit of plain data."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.data = tomllib.loads(text)

    def get(self, *path: str) -> Any:
        found: Any = self.data
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def add_table(self, *path: str, comment: str = "") -> None:
        """At the end, where it cannot take in another table's keys."""
        if isinstance(self._parse(path[:-1])[1], InlineTable):
            self.put(path, {})
            return
        header = ".".join(tomlkit.key(key).as_string() for key in path)
        self.text = f"{self.text.rstrip()}\n\n[{header}]\n" + (f"# {comment}\n" if comment else "")
        self.data = tomllib.loads(self.text)

    def put(self, path: Sequence[str], value: Any, comment: str = "") -> None:
        """The comment goes only on a key that is new."""
        *parents, key = path
        if parents and not isinstance(self.get(*parents), dict):
            self.put(parents, {key: value})
            return
        if isinstance(self.get(*path), dict):
            self.remove(*path)
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        document, table = self._parse(parents)
        item = tomlkit.item(value, _parent=tomlkit.inline_table())  # Tables come out inline.
        if comment and self.get(*path) is None and not isinstance(table, InlineTable):
            item.comment(comment)
        if table is None:
            raise LayoutError
        table[key] = item
        self.get(*parents)[key] = value
        self._accept(_above_next_comments(tomlkit.dumps(document), key))

    def remove(self, *path: str, comment: str = "") -> None:
        """Comments on lines of their own stay, but for this one: those at a table's end are often about the next."""
        if self.get(*path) is None:
            return
        document, table = self._parse(path[:-1])
        _empty(table, path[-1])
        del self.get(*path[:-1])[path[-1]]
        name = r"\s*\.\s*".join(rf"""["']?{re.escape(key)}["']?""" for key in path)
        own_comment = rf"(?:\s*# {re.escape(comment)}\r?\n)?" if comment else ""
        header = rf"^[ \t]*\[\s*{name}\s*(?:\.[^\]\n]*)?\].*\n?{own_comment}(?:\r?\n)*"
        self._accept(re.sub(header, "", tomlkit.dumps(document), flags=re.MULTILINE))

    def _parse(self, path: Sequence[str]) -> tuple[tomlkit.TOMLDocument, Any]:
        try:
            document = tomlkit.parse(self.text)
            table: Any = document
            for key in path:
                table = table.get(key) if table is not None else None
        except TOMLKitError:
            raise LayoutError from None
        return document, table

    def _accept(self, text: str) -> None:
        try:
            data = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            raise LayoutError from None
        if _meaning(data) != _meaning(self.data):
            raise LayoutError
        self.text, self.data = text, data


def _above_next_comments(text: str, key: str) -> str:
    """tomlkit puts a new key at its table's very end, between the next table and the comments about that."""
    pattern = rf"^(\r?\n(?:#.*\n)+)({re.escape(key)} = .*\n)(?=\[)"
    return re.sub(pattern, r"\2\1", text, flags=re.MULTILINE)


def _empty(table: Any, key: str) -> None:
    """Removes every value under the key, which leaves only headers and comments."""
    if isinstance(table[key], dict) and not isinstance(table[key], InlineTable):
        for inner in list(table[key]):
            _empty(table[key], inner)
    else:
        del table[key]


def _meaning(value: Any) -> Any:
    """A table with nothing in it is as good as none. Values are compared as text, since nan equals nothing."""
    if not isinstance(value, dict):
        return json.dumps(value, default=str, sort_keys=True)
    return {key: meaning for key, inner in value.items() if (meaning := _meaning(inner))}
