"""Penny's own export: JSON Lines of ArchiveRecord."""

import json
from collections.abc import Iterable, Iterator

from google.protobuf.json_format import ParseDict, ParseError

from penny.importers.jsonstream import check_size
from penny.importers.transcript import Item, Skipped
from penny.limits import EXPORT_VERSION, MAX_IMPORT_ITEM_CHARS, MAX_IMPORT_USELESS_ITEMS
from penny.v1 import assistant_pb2 as pb

# A long conversation is passed on in stretches of about this size, so that it is never in memory whole.
_STRETCH_CHARS = 2**20


def read(lines: Iterable[str]) -> Iterator[Item]:
    part, last_turn, chars = None, 0, 0
    for number, line, record in _records(lines):
        kind = record.WhichOneof("record")
        if kind == "pin" and record.pin.is_global:
            yield pb.ImportPart(pins=[record.pin])
        elif kind == "conversation":
            if part:
                yield part
            part, last_turn, chars = pb.ImportPart(conversation=record.conversation), 0, 0
        elif kind == "turn" and part and record.turn.number == last_turn + 1:
            if chars >= _STRETCH_CHARS:
                yield part
                part, chars = pb.ImportPart(conversation=part.conversation), 0
            part.turns.append(record.turn)
            last_turn, chars = last_turn + 1, chars + len(line)
        elif kind == "pin" and part:
            part.pins.append(record.pin)
            chars += len(line)
            if len(part.pins) > MAX_IMPORT_USELESS_ITEMS or chars > 2 * MAX_IMPORT_ITEM_CHARS:
                raise ValueError(f"the conversation at line {number} has more pins than any prompt can hold")
        else:
            # The lines after it could be another conversation's.
            if part:
                yield part
            part = None
            yield Skipped(f"line {number}", "it is out of place" if kind else "it is not a record of a Penny export")
    if part:
        yield part


def _records(lines: Iterable[str]) -> Iterator[tuple[int, str, pb.ArchiveRecord]]:
    """Leaves out blank lines, and the first line of each export, since several may have been joined."""
    useful = idle_chars = 0
    for number, line in enumerate(lines, 1):
        check_size(line, f"line {number}")
        record = _record(line) if line.strip() else None
        if record and record.penny_export > EXPORT_VERSION:
            raise ValueError("it is from a newer Penny. Upgrade this one")
        if record and not record.HasField("penny_export"):
            useful += 1
            yield number, line, record
            continue
        idle_chars += len(line)
        if number > MAX_IMPORT_USELESS_ITEMS + 4 * useful or idle_chars > MAX_IMPORT_ITEM_CHARS:
            raise ValueError("nearly all of it is lines that hold nothing")


def _record(line: str) -> pb.ArchiveRecord:
    try:
        return ParseDict(json.loads(line), pb.ArchiveRecord())
    except (
        ValueError,
        TypeError,
        RecursionError,
        ParseError,
        SystemError,
    ):  # The last is protobuf on half a character.
        return pb.ArchiveRecord()
