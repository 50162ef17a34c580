"""Stores what running turns do, and only then shows it to their followers."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

import structlog

from penny.budget.charges import Report, charge
from penny.budget.pricing import estimate_micros
from penny.errors import Fix, PennyError, Reason
from penny.limits import MAX_DELTA_CHARS
from penny.model.events import CRASHED, Ending, Outcome, State, failed
from penny.model.parts import Output, Part
from penny.model.steps import Finish, Policy, Step, next_action, turn_outcome
from penny.store import conversations, history, ledger, parts, turns
from penny.store.connection import Db
from penny.store.ledger import Hold
from penny.store.parts import COMMIT_CHARS, Content, Row
from penny.store.turns import Turn
from penny.turns.admit import Admitted
from penny.turns.feed import LiveFeed
from penny.turns.resources import Resources

RETRY_S = 0.5
_MAX_DELTAS = COMMIT_CHARS // MAX_DELTA_CHARS
# Sending an event costs more than committing it. With a crowd of streams, commits wait for the events of the last one
# to go out; otherwise they would make ever more small events, and followers would fall ever further behind.
_CROWD, _SEND_S = 16, 0.00012

log = structlog.get_logger()


class StepResult(NamedTuple):
    """What performing a step came to. The report is of a step that has a hold."""

    ending: Ending
    report: Report = Report()


class Progress(NamedTuple):
    """A turn as it is stored. Its last step is the running one, unless the turn has ended."""

    turn: Turn
    steps: Sequence[Step]
    # The running step's.
    hold: Hold | None
    estimates_stop: bool = False


class RunningTurn:
    def __init__(self, admitted: Admitted) -> None:
        self.progress = Progress(admitted.turn, [admitted.step], admitted.hold, admitted.estimates_stop)
        self.call = admitted.call
        self.feed = LiveFeed(admitted.accepted)
        # How many of the feed's deltas belong to steps that have ended.
        self.packed_deltas = 0
        # Set once a write is lost. Later text would leave a gap, so it is dropped, and the turn fails.
        self.fault: PennyError | None = None
        # Why it must end early, and the task to cancel while that is performing a step.
        self.interruption: Ending | None = None
        self.performer: asyncio.Task[None] | None = None

    def interrupt(self, ending: Ending) -> None:
        """The first reason wins, and a last step that has already ended keeps its own."""
        if self.interruption is None:
            self.interruption = ending
            if self.performer:
                self.performer.cancel()


class Journal:
    """Whatever arrives during a commit goes into the next, merged into one event for each turn."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._unwritten: dict[RunningTurn, list[Part]] = {}
        self._being_written: dict[RunningTurn, asyncio.Future[None]] = {}
        self._flusher: asyncio.Task[None] | None = None

    def add(self, running: RunningTurn, delta: Part) -> None:
        self._unwritten.setdefault(running, []).append(delta)
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

    async def advance(self, running: RunningTurn, result: StepResult) -> Step | None:
        """End the running step, and store the next or the turn's outcome. It waits out a full disk."""
        unwritten = _merged(self._unwritten.pop(running, []))
        if earlier := self._being_written.get(running):
            await asyncio.wait([earlier])
        now_ms = self._resources.now_ms()
        while True:
            if fault := running.fault:
                unwritten, result = [], result._replace(ending=failed(fault.reason, fault.message, fault.fix))
            stored = running.feed.deltas[running.packed_deltas :]
            try:
                running.progress = await self._store_end(running.progress, result, stored, unwritten, now_ms)
                break
            except Exception as error:
                if fault:
                    running.feed.report_fault(fault)
                    await asyncio.sleep(RETRY_S)
                else:
                    _note_lost_write(running, error)
        turn, steps = running.progress.turn, running.progress.steps
        running.feed.publish(unwritten, turn.outcome)
        running.packed_deltas = len(running.feed.deltas)
        if turn.outcome is None:
            return steps[-1]
        self._resources.indexer.wake()
        return None

    async def _store_end(
        self, progress: Progress, result: StepResult, stored: list[Part], unwritten: list[Part], now_ms: int
    ) -> Progress:
        """A long output is copied into parts ahead of the step's end, and its deltas are dropped after it."""
        database, output = self._resources.database, Output.of(stored + unwritten)
        turn, step = progress.turn, progress.steps[-1]
        rows = list(Content.having((), output).rows(step.number))
        if sum(len(row.text) for row in rows) <= COMMIT_CHARS:
            return await database.write(partial(_advance, progress, result, output, rows, bool(stored), now_ms))
        await database.write(partial(parts.drop_step, turn=turn.key, step=step.number))
        for row in rows:
            await database.write(partial(parts.append, turn=turn.key, rows=[row]))
        progress = await database.write(partial(_advance, progress, result, output, [], False, now_ms))
        with suppress(PennyError):  # Then the next start drops them.
            while await database.write(partial(turns.drop_some_deltas, turn=turn)):
                pass
        return progress

    async def _flush(self) -> None:
        while self._unwritten:
            group = {running: _merged(deltas) for running, deltas in self._unwritten.items() if not running.fault}
            # The rest of a flood waits for the next commit.
            self._unwritten = {running: rest for running, deltas in group.items() if (rest := deltas[_MAX_DELTAS:])}
            group = {running: deltas[:_MAX_DELTAS] for running, deltas in group.items()} if self._unwritten else group
            write = self._write_deltas(group)
            self._being_written = dict.fromkeys(group, write)
            await asyncio.wait([write])
            self._being_written = {}
            if len(group) >= _CROWD:
                await asyncio.sleep(len(group) * _SEND_S)
        self._flusher = None

    def _write_deltas(self, group: dict[RunningTurn, list[Part]]) -> "asyncio.Future[None]":
        def written(write: "asyncio.Future[None]") -> None:
            for running, deltas in group.items():
                if error := write.exception():
                    _note_lost_write(running, error)
                else:
                    running.feed.publish(deltas)

        numbered = [
            (running.progress.turn.key, seq, delta)
            for running, deltas in group.items()
            for seq, delta in enumerate(deltas, running.feed.last_seq + 1)
        ]
        write = self._resources.database.write(partial(turns.append_deltas, deltas=numbered))
        write.add_done_callback(written)
        return write


def recover(db: Db, now_ms: int) -> list[Turn]:
    """End the turns that a dead daemon left running. Nothing is performed, and no next step is asked for."""
    abandoned = turns.running(db)
    for turn in abandoned:
        steps = turns.steps(db, turn)
        progress = Progress(turn, steps, ledger.get_hold(db, steps[-1].hold) if steps[-1].hold else None)
        output = Output.of(turns.stored_deltas(db, turn))
        rows = Content.having((), output).rows(steps[-1].number)
        _finish(db, _end_step(db, progress, StepResult(CRASHED), output, list(rows), now_ms), CRASHED, duration_ms=None)
    turns.drop_deltas(db)
    return abandoned


def _advance(
    progress: Progress, result: StepResult, output: Output, rows: list[Row], has_deltas: bool, now_ms: int, db: Db
) -> Progress:
    """One transaction, so that no crash can fall between a step's end and what follows it."""
    if has_deltas:
        turns.drop_deltas(db, progress.turn)
    progress = _end_step(db, progress, result, output, rows, now_ms)
    turn, steps = progress.turn, progress.steps
    action = next_action(steps, Policy(has_schema=bool(turn.json_schema)))
    if isinstance(action, Finish):
        return _finish(db, progress, action.ending, min(max(0, now_ms - turn.created_ms), 2**32 - 1))
    step = Step(len(steps) + 1, action)
    turns.begin_step(db, turn, step)
    turns.save_sizes(db, turn)
    return progress._replace(steps=[*steps, step])


def _end_step(db: Db, progress: Progress, result: StepResult, output: Output, rows: list[Row], now_ms: int) -> Progress:
    """Its output becomes its parts, and its hold is closed. `rows` is empty if they were written ahead."""
    turn, (*earlier, step), hold, estimates_stop = progress
    outcome = Outcome(result.ending, cost_micros=0)
    if hold and step.hold:
        charged, estimate = charge(result.report._replace(ended_ms=now_ms), hold.prices, hold.micros), None
        if charged.micros is None:  # Made now, because the text may be deleted before the owner resolves the hold.
            output_bytes = len(output.answer.encode()) + len(output.reasoning.encode())
            estimate = min(hold.micros, estimate_micros(hold.prices, hold.prompt_bytes, output_bytes))
        ledger.end_hold(db, step.hold, hold, charged, now_ms, estimate)
        if estimate is not None and result.ending.state == State.STOPPED:
            ledger.mark_stopped(db, step.hold)
            if estimates_stop:
                ledger.resolve(db, "estimated", {step.hold: estimate}, now_ms)
        outcome = Outcome(result.ending, charged.usage, charged.micros, overrun=(charged.micros or 0) > hold.micros)
    step = step._replace(outcome=outcome)
    if rows or not output.cuts:
        parts.drop_step(db, turn.key, step.number)
        parts.append(db, turn.key, rows)
    turns.end_step(db, turn, step, output.cuts)
    return progress._replace(turn=turn.with_output(output), steps=[*earlier, step], hold=None)


def _finish(db: Db, progress: Progress, ending: Ending, duration_ms: int | None) -> Progress:
    turn = turns.finish(db, progress.turn, turn_outcome(progress.steps, ending, duration_ms))
    conversations.save(db, history.absorb(db, conversations.get(db, turn.conversation), turn))
    return progress._replace(turn=turn)


def _note_lost_write(running: RunningTurn, error: BaseException) -> None:
    log.error("write failed", request_id=running.feed.accepted.request_id, exc_info=error)
    cause = f"the answer could not be stored ({type(error).__name__}). See the daemon's log."
    running.fault = error if isinstance(error, PennyError) else PennyError(Reason.STORE_FAULT, cause, Fix("read_log"))
    running.interrupt(failed(running.fault.reason, running.fault.message, running.fault.fix))


def _merged(deltas: list[Part]) -> list[Part]:
    merged: list[Part] = []
    for kind, run in groupby(deltas, key=type):
        text = "".join([delta.text for delta in run])
        merged += [kind(text[start : start + MAX_DELTA_CHARS]) for start in range(0, len(text), MAX_DELTA_CHARS)]
    return merged
