"""An execution's deltas, and the packed form in which a finished one is stored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from penny.v1 import assistant_pb2 as pb

FIRST_DELTA_SEQ = 2


class Delta(NamedTuple):
    is_reasoning: bool
    text: str

    def event(self, seq: int) -> pb.Event:
        if self.is_reasoning:
            return pb.Event(seq=seq, reasoning=pb.Delta(text=self.text))
        return pb.Event(seq=seq, output=pb.Delta(text=self.text))


class Packed(NamedTuple):
    """The two whole texts, and about one byte a delta to cut them up as they were streamed."""

    answer: str
    reasoning: str
    # A MessagePack list of each delta's length in characters; negative for reasoning.
    cuts: bytes

    @classmethod
    def of(cls, deltas: Sequence[Delta]) -> "Packed":
        return cls(
            "".join([text for is_reasoning, text in deltas if not is_reasoning]),
            "".join([text for is_reasoning, text in deltas if is_reasoning]),
            msgspec.msgpack.encode([-len(text) if is_reasoning else len(text) for is_reasoning, text in deltas]),
        )

    def lengths(self) -> list[int]:
        return msgspec.msgpack.decode(self.cuts, type=list[int])

    def deltas(self) -> Iterator[Delta]:
        texts, starts = (self.answer, self.reasoning), [0, 0]
        for length in self.lengths():
            is_reasoning = length < 0
            start = starts[is_reasoning]
            starts[is_reasoning] = end = start + abs(length)
            yield Delta(is_reasoning, texts[is_reasoning][start:end])


class Ending(NamedTuple):
    """Why an execution ended: the part of its outcome that is not about money."""

    state: pb.State.ValueType
    reason: str = ""
    message: str = ""


COMPLETED = Ending(pb.COMPLETED)
STOPPED = Ending(pb.STOPPED, "STOPPED", "the owner asked for it to end")
SHUT_DOWN = Ending(pb.INTERRUPTED, "DAEMON_SHUTDOWN", "the daemon shut down before the answer ended")
CRASHED = Ending(pb.INTERRUPTED, "DAEMON_DIED", "the daemon died before the answer ended")


def failed(reason: str, message: str) -> Ending:
    return Ending(pb.FAILED, reason, message)
