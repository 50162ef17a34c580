"""Reads the values of store format 1 that SQL alone cannot, for the migration from it.

That format kept events as Protocol Buffers. The shapes on both sides are frozen, so nothing here names today's types.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

_LENGTH_DELIMITED = 2


def _chars(text: bytes) -> int:
    """SQL's length() stops at a NUL character."""
    return len(text.decode())


def _answer_chars(text: bytes) -> int:
    return 0 if text.decode().isspace() else _chars(text)


def _accepted(encoded: bytes | None) -> bytes | None:
    if encoded is None:
        return None
    fields = _fields(encoded)
    values: list[object] = [
        _last(fields, number, b"").decode() if number in (1, 2, 3, 5, 6) else _last(fields, number, 0)
        for number in range(1, 11)
    ]
    return msgspec.msgpack.encode([*values, bool(_last(fields, 11, 0)), [notice.decode() for notice in fields[12]]])


def _outcome(encoded: bytes | None) -> bytes | None:
    if encoded is None:
        return None
    fields = _fields(encoded)
    ending = [_last(fields, 1, 0), _last(fields, 2, b"").decode(), _last(fields, 3, b"").decode()]
    counts = _fields(fields[4][-1]) if fields[4] else None
    usage = None if counts is None else [_last(counts, number, 0) for number in range(1, 6)]
    cost, overrun, duration = _last(fields, 5, None), bool(_last(fields, 6, 0)), _last(fields, 7, None)
    return msgspec.msgpack.encode([ending, usage, cost, overrun, duration])


def _last(fields: dict[int, list[Any]], number: int, default: Any) -> Any:
    return fields[number][-1] if fields[number] else default


def _fields(encoded: bytes) -> dict[int, list[Any]]:
    """By field number. These messages hold only integers, and bytes that follow their length."""
    fields, at = defaultdict[int, list[Any]](list), 0
    while at < len(encoded):
        tag, at = _varint(encoded, at)
        value, at = _varint(encoded, at)
        if tag & 7 == _LENGTH_DELIMITED:
            fields[tag >> 3].append(encoded[at : at + value])
            at += value
        else:
            fields[tag >> 3].append(value - (value >> 63 << 64))
    return fields


def _varint(encoded: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while encoded[at] & 0x80:
        value, shift, at = value | (encoded[at] & 0x7F) << shift, shift + 7, at + 1
    return value | encoded[at] << shift, at + 1


SQL_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "from_1_chars": _chars,
    "from_1_answer_chars": _answer_chars,
    "from_1_accepted": _accepted,
    "from_1_outcome": _outcome,
}
