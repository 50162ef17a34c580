"""`--json`: proto3 JSON with snake_case names, zero values, and integers as numbers."""

import json
import re
from typing import Any

from google.protobuf.message import Message

# JSON allows these raw, but terminals act on some, and line splitters on the rest.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\u202d\u202e]")


def print_json(message: Message) -> None:
    print(to_json(message), flush=True)


def to_json(message: Message) -> str:
    text = json.dumps(_fields(message), ensure_ascii=False, separators=(",", ":"))
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _fields(message: Message) -> dict[str, Any]:
    """Written here because protobuf's own printer quotes 64-bit integers."""
    fields = {}
    for field in message.DESCRIPTOR.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        fields[field.name] = [_value(field, item) for item in value] if field.is_repeated else _value(field, value)
    return fields


def _value(field: Any, value: Any) -> Any:
    if field.message_type:
        return _fields(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return value
