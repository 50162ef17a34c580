"""Starts, drives, follows and stops turns. `Turns._drive` is the whole life of an admitted one.

A client's call is cancelled when the client leaves, so admission and driving run in tasks that belong to this class,
and callers only wait for them.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import structlog

from penny.errors import Fix, PennyError, Reason
from penny.limits import SHUTDOWN_GRACE_S
from penny.model.events import SHUT_DOWN, STOPPED, Ending, failed
from penny.model.parts import Output
from penny.model.requests import TurnRequest, check_request
from penny.model.steps import Action, Step
from penny.providers.runner import Generation
from penny.schemas.checks import judge_answer
from penny.store import turns
from penny.store.connection import Db
from penny.text import check_name
from penny.turns.admit import Admitted, admit
from penny.turns.feed import Feed, LiveFeed, StoredFeed
from penny.turns.journal import Journal, RunningTurn, StepResult, recover
from penny.turns.resources import Resources

log = structlog.get_logger()


class Turns:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._journal = Journal(resources)
        self._admitting: dict[str, asyncio.Task[LiveFeed | None]] = {}
        self._running: dict[str, RunningTurn] = {}
        self._drivers: set[asyncio.Task[None]] = set()
        self._is_closing = False

    async def submit(self, request: TurnRequest, *, is_resumed: bool = False) -> tuple[Feed, bool]:
        """The turn's feed, and whether the turn existed before this call. One that is resumed must have."""
        check_request(request)
        await self._after_admission(request.request_id)
        admission = self._admitting[request.request_id] = asyncio.create_task(self._admit(request, is_resumed))
        await asyncio.wait([admission])  # Unlike awaiting the task, this leaves it running if the client goes away.
        feed = admission.result()
        return (feed, False) if feed else (await self.follow(request.request_id), True)

    async def _admit(self, request: TurnRequest, is_resumed: bool) -> LiveFeed | None:
        """None if the request id is known."""

        def check_may_start() -> None:
            if self._is_closing:
                raise PennyError(Reason.SHUTTING_DOWN, "the daemon is shutting down. Ask again in a few seconds.")
            if is_resumed:
                raise PennyError(Reason.BAD_CURSOR, f"request '{request.request_id}' is new, so after_seq must be 0.")

        structlog.contextvars.bind_contextvars(request_id=request.request_id)
        try:
            admitted = await admit(self._resources, request, check_may_start)
        except PennyError as error:
            log.info("turn refused", reason=error.reason.value)
            raise
        finally:
            del self._admitting[request.request_id]
        if not isinstance(admitted, Admitted):
            return None
        running = self._running[request.request_id] = RunningTurn(admitted)
        self._drivers.add(driver := asyncio.create_task(self._drive(running, admitted.step)))
        driver.add_done_callback(self._drivers.discard)
        return running.feed

    async def _drive(self, running: RunningTurn, step: Step | None) -> None:
        accepted = running.feed.accepted
        log.info("turn started", profile=accepted.profile, hold=accepted.hold_micros)
        while step:
            result = await self._perform(running, step)
            step = await self._journal.advance(running, result)
        del self._running[accepted.request_id]
        outcome = await running.feed.ended()
        cost = "unknown" if outcome.cost_micros is None else outcome.cost_micros
        log.info("turn ended", state=outcome.ending.state.name, reason=outcome.ending.reason, cost=cost)

    async def _perform(self, running: RunningTurn, step: Step) -> StepResult:
        """Gives a result however the step ends, Stop included."""
        match step.action:
            case Action.CALL_MODEL:
                generation = Generation(running.call, partial(self._journal.add, running))
                ending = await _interruptibly(running, partial(self._resources.providers.run, generation))
                return StepResult(ending, generation.report)
            case Action.CHECK_ANSWER:
                check = partial(judge_answer, running.call.schema or {}, Output.of(running.feed.deltas).answer)
                return StepResult(await _interruptibly(running, check))

    async def follow(self, request_id: str) -> Feed:
        check_name("request_id", request_id, required=True)
        while request_id not in self._running:
            await self._after_admission(request_id)
            if stored := await self._resources.database.read(partial(_stored_feed, request_id)):
                return stored
            # It began or ended during the read.
        return self._running[request_id].feed

    async def stop(self, request_id: str) -> Feed:
        """Returns once the turn has ended, in whatever way."""
        feed = await self.follow(request_id)
        if running := self._running.get(request_id):
            running.interrupt(STOPPED)
        await feed.ended()
        return feed

    @property
    def running(self) -> int:
        return len(self._running)

    async def recover(self) -> None:
        for turn in await self._resources.database.write(partial(recover, now_ms=self._resources.now_ms())):
            log.warning("turn interrupted by an earlier crash", request_id=turn.request_id)
        self._resources.indexer.wake()

    async def close(self) -> None:
        """Refuse new turns, give running ones a moment, and record the rest as interrupted."""
        self._is_closing = True
        if self._admitting:
            await asyncio.wait(self._admitting.values(), timeout=SHUTDOWN_GRACE_S)
        await self._all_ended()
        for running in self._running.values():
            running.interrupt(SHUT_DOWN)
        await self._all_ended()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """No turn runs meanwhile, and those that the store then has as running are ended afterwards."""
        try:
            await self.close()
            if self._running or self._admitting:
                raise PennyError(Reason.STORE_FAULT, "running turns could not be ended. Stop the daemon first.")
            yield
            await self.recover()
        finally:
            self._is_closing = False

    async def _all_ended(self) -> None:
        if self._drivers:
            await asyncio.wait(self._drivers, timeout=SHUTDOWN_GRACE_S)

    async def _after_admission(self, request_id: str) -> None:
        while admission := self._admitting.get(request_id):
            await asyncio.wait([admission])


async def _interruptibly(running: RunningTurn, work: Callable[[], Awaitable[Ending]]) -> Ending:
    if running.interruption:
        return running.interruption
    performer = running.performer = asyncio.current_task()
    try:
        return await work()
    except asyncio.CancelledError:
        if not (performer and running.interruption):
            raise
        performer.uncancel()
        return running.interruption
    except PennyError as error:
        return failed(error.reason, error.message, error.fix)
    except Exception as error:
        log.error("turn crashed", exc_info=error)
        return failed("INTERNAL", f"a fault in Penny ({type(error).__name__}). See the daemon's log", Fix("read_log"))
    finally:
        running.performer = None


def _stored_feed(request_id: str, db: Db) -> StoredFeed | None:
    """None while the turn is running."""
    turn = turns.require(db, request_id)
    return StoredFeed(turn.accepted, turns.output(db, turn), turn.outcome) if turn.accepted and turn.outcome else None
