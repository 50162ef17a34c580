"""Sends what was read to the daemon, in requests small enough not to hold up a running turn."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from penny.cli.output import advised
from penny.client import Client
from penny.importers.transcript import Item, Skipped
from penny.limits import MAX_NAME_CHARS, MAX_RPC_BYTES
from penny.v1 import assistant_pb2 as pb

_BATCH_BYTES = 128 * 1024
# Storing a turn costs about as much as storing this much more text.
_TURN_WEIGHT = 1024


@dataclass
class Tally:
    conversations: int = 0
    turns: int = 0
    already_here: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


class Sender:
    def __init__(self, client: Client) -> None:
        self.tally = Tally()
        self._client = client
        self._batch: list[pb.ImportPart] = []
        self._weight = 0
        self._refused: set[str] = set()

    def send(self, items: Iterable[Item]) -> None:
        for item in items:
            if isinstance(item, Skipped):
                self.tally.skipped.append(item)
                continue
            for part, weight in _stretches(item):
                if _identity(part) in self._refused:
                    break
                if weight > MAX_RPC_BYTES // 2:
                    self._refuse(part, "one of its turns is too large")
                    break
                self._batch.append(part)
                self._weight += weight
                if self._weight >= _BATCH_BYTES:
                    self.flush()

    def flush(self) -> None:
        batch, self._batch, self._weight = self._batch, [], 0
        for part, result in zip(batch, self._client.import_history(parts=batch).results, strict=True):
            is_start = bool(_identity(part)) and (not part.turns or part.turns[0].number == 1)
            self.tally.conversations += result.created
            self.tally.turns += result.added_turns
            self.tally.already_here += is_start and not (result.created or result.skipped)
            self.tally.notices += (f"{_label(part)}: {notice}" for notice in result.notices)
            if result.skipped:
                self._refuse(part, advised(result.skipped, result.fix))

    def _refuse(self, part: pb.ImportPart, why: str) -> None:
        if identity := _identity(part):
            self._refused.add(identity)
        onwards = f", from turn {part.turns[0].number}" if part.turns and part.turns[0].number > 1 else ""
        self.tally.skipped.append(Skipped(_label(part) + onwards, why.rstrip(".")))


def _stretches(whole: pb.ImportPart) -> Iterator[tuple[pb.ImportPart, int]]:
    conversation = whole.conversation if whole.HasField("conversation") else None
    part, weight = pb.ImportPart(conversation=conversation), _TURN_WEIGHT
    heading_weight = whole.conversation.ByteSize()
    for turn in whole.turns:
        if weight >= _BATCH_BYTES:
            yield part, weight + heading_weight
            part, weight = pb.ImportPart(conversation=conversation), 0
        part.turns.append(turn)
        weight += turn.ByteSize() + _TURN_WEIGHT
    part.pins.extend(whole.pins)
    yield part, weight + heading_weight + sum(pin.ByteSize() for pin in whole.pins)


def _identity(part: pb.ImportPart) -> str:
    return part.conversation.id or part.conversation.origin


def _label(part: pb.ImportPart) -> str:
    return (part.conversation.name or part.conversation.title or _identity(part) or "a global pin")[:MAX_NAME_CHARS]
