"""Stores what running turns produce, and only then shows it to their followers."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter

import structlog

from penny.errors import PennyError, Reason
from penny.limits import MAX_DELTA_CHARS
from penny.model.events import Delta, failed
from penny.store import turns
from penny.store.database import Database
from penny.turns.feed import LiveExecution
from penny.turns.settlement import Conclusion, settle

RETRY_OUTCOME_S = 0.5
# Sending an event costs more than committing it. With a crowd of streams, commits wait for the events of the last one
# to go out; otherwise they would make ever more small events, and followers would fall ever further behind.
_CROWD, _SEND_S = 16, 0.00012

log = structlog.get_logger()


@dataclass(slots=True)
class _Unwritten:
    pieces: list[tuple[bool, str]] = field(default_factory=list)
    conclusion: Conclusion | None = None


class Journal:
    """Whatever arrives during a commit goes into the next, merged into one event for each turn."""

    def __init__(self, database: Database, on_ended: Callable[[LiveExecution], None]) -> None:
        self._database = database
        self._on_ended = on_ended
        self._unwritten: dict[LiveExecution, _Unwritten] = {}
        # Turns that lost a write. Later text would leave a gap, so it is dropped, and they end FAILED.
        self._broken: dict[LiveExecution, PennyError] = {}
        self._flusher: asyncio.Task[None] | None = None

    def add(self, execution: LiveExecution, is_reasoning: bool, text: str) -> None:
        self._entry(execution).pieces.append((is_reasoning, text))

    def conclude(self, execution: LiveExecution, conclusion: Conclusion) -> None:
        self._entry(execution).conclusion = conclusion

    def _entry(self, execution: LiveExecution) -> _Unwritten:
        entry = self._unwritten.get(execution)
        if entry is None:
            entry = self._unwritten[execution] = _Unwritten()
            if self._flusher is None:
                self._flusher = asyncio.create_task(self._flush())
        return entry

    async def _flush(self) -> None:
        while self._unwritten:
            group, self._unwritten = self._unwritten, {}
            going_on: dict[LiveExecution, list[Delta]] = {}
            writes = []
            for execution, entry in group.items():
                deltas = [] if execution in self._broken else _merged(entry.pieces)
                if entry.conclusion:
                    writes.append(self._write_outcome(execution, deltas, entry.conclusion))
                elif deltas:
                    going_on[execution] = deltas
            if going_on:
                writes.append(self._write_deltas(going_on))
            if writes:
                await asyncio.wait(writes)
            if len(going_on) >= _CROWD:
                await asyncio.sleep(len(going_on) * _SEND_S)
        self._flusher = None

    def _write_deltas(self, going_on: dict[LiveExecution, list[Delta]]) -> "asyncio.Future[object]":
        def written(write: "asyncio.Future[object]") -> None:
            for execution, deltas in going_on.items():
                if error := write.exception():
                    self._break(execution, error)
                else:
                    execution.publish(deltas)

        rows = [
            (execution.turn.key, seq, *delta)
            for execution, deltas in going_on.items()
            for seq, delta in enumerate(deltas, execution.last_seq + 1)
        ]
        write: asyncio.Future[object] = self._database.write(partial(turns.append_deltas, rows=rows))
        write.add_done_callback(written)
        return write

    def _write_outcome(
        self, execution: LiveExecution, deltas: list[Delta], conclusion: Conclusion
    ) -> "asyncio.Future[object]":
        fault = self._broken.get(execution)
        if fault:
            conclusion = conclusion._replace(ending=failed(fault.reason, fault.message))

        def written(_: object) -> None:
            error = write.exception()
            if error is None:
                self._broken.pop(execution, None)
                execution.publish(deltas, write.result())
                self._on_ended(execution)
            elif fault is None:
                self._break(execution, error)
                self.conclude(execution, conclusion)
            else:
                execution.report_fault(fault)
                asyncio.get_running_loop().call_later(RETRY_OUTCOME_S, self.conclude, execution, conclusion)

        everything = execution.deltas + deltas
        write = self._database.write(lambda db: settle(db, execution.turn, execution.hold, everything, conclusion))
        write.add_done_callback(written)
        return write  # type: ignore[return-value]

    def _break(self, execution: LiveExecution, error: BaseException) -> None:
        log.error("write failed", request_id=execution.accepted.request_id, exc_info=error)
        fault = error if isinstance(error, PennyError) else None
        self._broken[execution] = fault = fault or PennyError(
            Reason.STORE_FAULT,
            f"the answer could not be stored ({type(error).__name__}). See `penny daemon logs`.",
        )
        execution.interrupt(failed(fault.reason, fault.message))


def _merged(pieces: list[tuple[bool, str]]) -> list[Delta]:
    deltas = []
    for is_reasoning, run in groupby(pieces, key=itemgetter(0)):
        text = "".join([piece for _, piece in run])
        deltas += [Delta(is_reasoning, text[i : i + MAX_DELTA_CHARS]) for i in range(0, len(text), MAX_DELTA_CHARS)]
    return deltas
