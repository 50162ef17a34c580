"""Reads --schema, which is a file, a JSON Schema itself, or a list of fields such as `name, age int`."""

import json
import os
import re
from pathlib import Path

from penny.cli.parsing import usage_error
from penny.client.attachments import read_text_file

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_FIELD = re.compile(rf"([\w-]+)(?:\s+({'|'.join(_TYPES)}))?\s*(?::\s*(.*))?")


def read_schema(given: str) -> str:
    """A lone word is a file even if there is none, so that a mistyped name costs nothing."""
    if not os.path.exists(given):  # noqa: PTH110 (Path's fails on a long word)
        if given.lstrip().startswith("{"):
            return given
        if re.search(r"[\s,:]", given):
            return _of_fields(given)
    if schema := read_text_file(Path(given)):
        return schema
    raise usage_error(f"{given} is empty: it must hold a JSON Schema.")


def _of_fields(given: str) -> str:
    """With a field to a line, a description may hold commas."""
    properties: dict[str, dict[str, str]] = {}
    for part in given.strip().split("\n" if "\n" in given.strip() else ","):
        if not (field := _FIELD.fullmatch(part.strip())):
            raise usage_error(
                f"--schema names no file, and '{part.strip()}' is not a field. Give a file, JSON, or fields such as "
                f"'name, age int: in years'. The types are {', '.join(_TYPES)}."
            )
        name, kind, description = field.groups()
        if name in properties:
            raise usage_error(f"--schema has the field '{name}' twice.")
        properties[name] = {"type": _TYPES[kind or "str"]} | ({"description": description} if description else {})
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return json.dumps(schema, ensure_ascii=False)
