"""An execution as its followers see it: only events that are already on disk."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import islice

from penny.errors import PennyError, Reason
from penny.model.events import FIRST_DELTA_SEQ, Delta, Ending
from penny.store.turns import Turn
from penny.turns.admit import Admitted
from penny.v1 import assistant_pb2 as pb


class LiveExecution:
    """Followers keep a cursor into one shared list, so a slow one costs nothing and delays nobody."""

    def __init__(self, admitted: Admitted) -> None:
        self.turn, self.accepted, self.hold = admitted.turn, admitted.accepted, admitted.hold
        self.deltas: list[Delta] = []
        self.outcome: pb.Outcome | None = None
        # Set while the store cannot take even the outcome.
        self.fault: PennyError | None = None
        self.task: asyncio.Task[Ending] | None = None
        self.interruption: Ending | None = None
        self._changed = asyncio.Event()

    @property
    def last_seq(self) -> int:
        return 1 + len(self.deltas) + (self.outcome is not None)

    def interrupt(self, ending: Ending) -> None:
        """The first reason wins, and an answer that has already ended keeps its own."""
        if self.interruption is None and self.task and self.task.cancel():
            self.interruption = ending

    def publish(self, deltas: Iterable[Delta], outcome: pb.Outcome | None = None) -> None:
        self.deltas += deltas
        self.outcome, self.fault = outcome, None
        self._wake()

    def report_fault(self, fault: PennyError) -> None:
        self.fault = fault
        self._wake()

    async def events(self, after_seq: int) -> AsyncIterator[pb.Event]:
        seq = after_seq
        while seq < self.last_seq or self.outcome is None:
            if seq == self.last_seq:
                await self._next_change()
                continue
            seq += 1
            if seq < FIRST_DELTA_SEQ:
                yield pb.Event(seq=seq, accepted=self.accepted)
            elif seq - FIRST_DELTA_SEQ < len(self.deltas):
                yield self.deltas[seq - FIRST_DELTA_SEQ].event(seq)
            else:
                yield pb.Event(seq=seq, outcome=self.outcome)

    async def ended(self) -> pb.Outcome:
        while self.outcome is None:
            await self._next_change()
        return self.outcome

    async def _next_change(self) -> None:
        if self.fault:
            raise PennyError(self.fault.reason, self.fault.message)
        await self._changed.wait()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()


class StoredExecution:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.accepted = pb.Accepted.FromString(turn.accepted or b"")
        self.outcome = pb.Outcome.FromString(turn.outcome or b"")
        self.last_seq = FIRST_DELTA_SEQ + len(turn.packed.lengths())

    async def events(self, after_seq: int) -> AsyncIterator[pb.Event]:
        if not after_seq:
            yield pb.Event(seq=1, accepted=self.accepted)
        numbered = enumerate(self.turn.packed.deltas(), FIRST_DELTA_SEQ)
        for seq, delta in islice(numbered, max(0, after_seq - 1), None):
            yield delta.event(seq)
        if after_seq < self.last_seq:
            yield pb.Event(seq=self.last_seq, outcome=self.outcome)

    async def ended(self) -> pb.Outcome:
        return self.outcome


Execution = LiveExecution | StoredExecution


def events_after(execution: Execution, after_seq: int) -> AsyncIterator[pb.Event]:
    if after_seq > execution.last_seq:
        raise PennyError(
            Reason.BAD_CURSOR,
            f"after_seq is {after_seq}, but the last event of this request is {execution.last_seq}.",
            last_seq=execution.last_seq,
        )
    return execution.events(after_seq)
