"""A turn as its followers see it: numbered events, all of them already on disk."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import chain, islice

from penny.errors import PennyError, Reason
from penny.model.events import FIRST_DELTA_SEQ, Accepted, Event, Outcome
from penny.model.parts import Output, Part


class LiveFeed:
    """Followers keep a cursor into one shared list, so a slow one costs nothing and delays nobody."""

    def __init__(self, accepted: Accepted) -> None:
        self.accepted = accepted
        self.deltas: list[Part] = []
        self.outcome: Outcome | None = None
        # Set while the store cannot take even the outcome.
        self._fault: PennyError | None = None
        self._changed = asyncio.Event()

    @property
    def last_seq(self) -> int:
        return 1 + len(self.deltas) + (self.outcome is not None)

    def publish(self, deltas: Iterable[Part], outcome: Outcome | None = None) -> None:
        self.deltas += deltas
        self.outcome, self._fault = outcome, None
        self._wake()

    def report_fault(self, fault: PennyError) -> None:
        self._fault = fault
        self._wake()

    async def events(self, after_seq: int) -> AsyncIterator[tuple[int, Event]]:
        seq = after_seq
        while seq < self.last_seq or self.outcome is None:
            if seq == self.last_seq:
                await self._next_change()
                continue
            seq += 1
            if seq < FIRST_DELTA_SEQ:
                yield seq, self.accepted
            elif seq - FIRST_DELTA_SEQ < len(self.deltas):
                yield seq, self.deltas[seq - FIRST_DELTA_SEQ]
            elif self.outcome:
                yield seq, self.outcome

    async def ended(self) -> Outcome:
        while self.outcome is None:
            await self._next_change()
        return self.outcome

    async def _next_change(self) -> None:
        if self._fault:
            raise PennyError(self._fault.reason, self._fault.message, self._fault.fix)
        await self._changed.wait()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()


class StoredFeed:
    def __init__(self, accepted: Accepted, output: Output, outcome: Outcome) -> None:
        self.accepted, self._output, self.outcome = accepted, output, outcome
        self.last_seq = FIRST_DELTA_SEQ + len(output.cuts)

    async def events(self, after_seq: int) -> AsyncIterator[tuple[int, Event]]:
        everything = chain[Event]([self.accepted], self._output.deltas(), [self.outcome])
        for numbered in islice(enumerate(everything, 1), after_seq, None):
            yield numbered

    async def ended(self) -> Outcome:
        return self.outcome


Feed = LiveFeed | StoredFeed


def events_after(feed: Feed, after_seq: int) -> AsyncIterator[tuple[int, Event]]:
    if after_seq > feed.last_seq:
        raise PennyError(
            Reason.BAD_CURSOR,
            f"after_seq is {after_seq}, but the last event of this request is {feed.last_seq}.",
            last_seq=feed.last_seq,
        )
    return feed.events(after_seq)
