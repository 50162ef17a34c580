"""Penny's own export: JSON Lines of ArchiveRecord."""

import json
from collections.abc import Iterable, Iterator

from google.protobuf.json_format import ParseDict, ParseError

from penny.importers.transcript import Item, Skipped
from penny.limits import EXPORT_VERSION, MAX_IMPORT_ITEM_CHARS
from penny.v1 import assistant_pb2 as pb


def read(lines: Iterable[str]) -> Iterator[Item]:
    part = None
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_IMPORT_ITEM_CHARS:
            raise ValueError(f"line {number} is past the limit of {MAX_IMPORT_ITEM_CHARS} characters")
        if not line.strip():
            continue
        record = _record(line)
        kind = record.WhichOneof("record")
        if record.penny_export > EXPORT_VERSION:
            raise ValueError("it is from a newer Penny. Upgrade this one")
        if kind == "pin" and record.pin.is_global:
            yield pb.ImportPart(pins=[record.pin])
        elif kind == "conversation":
            if part:
                yield part
            part = pb.ImportPart(conversation=record.conversation)
        elif kind == "turn" and part and record.turn.number == len(part.turns) + 1:
            part.turns.append(record.turn)
        elif kind == "pin" and part:
            part.pins.append(record.pin)
        elif kind != "penny_export":
            # The lines after it could be another conversation's.
            if part:
                yield part
            part = None
            yield Skipped(f"line {number}", "it is out of place" if kind else "it is not a record of a Penny export")
    if part:
        yield part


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
