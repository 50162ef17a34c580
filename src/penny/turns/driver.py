"""Starts, follows and stops turns.

gRPC cancels a handler when its client leaves, so admission and generation run in tasks that belong to this class,
and handlers only wait for them.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import structlog

from penny.errors import PennyError, Reason
from penny.limits import SHUTDOWN_GRACE_S
from penny.model import events
from penny.model.events import Ending, failed
from penny.providers.embedded.runtime import LocalModels
from penny.providers.http.connections import Connections
from penny.providers.resolve.routes import when_ready
from penny.providers.runner import Generation
from penny.providers.wire.decoding import Call
from penny.schemas.checks import check_schema, judge_answer
from penny.store import ledger, turns
from penny.store.turns import Turn
from penny.text import check_name
from penny.turns.admit import Admitted, admit, check_request, find_same_request
from penny.turns.feed import Execution, LiveExecution, StoredExecution
from penny.turns.journal import Journal
from penny.turns.resources import Workspace
from penny.turns.settlement import Conclusion, recover
from penny.v1 import assistant_pb2 as pb

log = structlog.get_logger()


class Turns:
    def __init__(self, workspace: Workspace, connections: Connections, local_models: LocalModels) -> None:
        self._workspace = workspace
        self._connections = connections
        self._local_models = local_models
        self._journal = Journal(workspace.database, self._forget)
        self._admitting: dict[str, asyncio.Task[LiveExecution | Turn]] = {}
        self._live: dict[str, LiveExecution] = {}
        self._is_closing = False

    @property
    def running(self) -> int:
        return len(self._live)

    async def recover(self) -> None:
        for turn in await self._workspace.database.write(lambda db: recover(db, self._workspace.now_ms())):
            log.warning("turn interrupted by an earlier crash", request_id=turn.request_id)

    async def submit(self, request: pb.SubmitRequest, caller: str) -> tuple[Execution, bool]:
        """The execution, and whether it existed before this call."""
        check_request(request)
        await self._after_admission(request.request_id)
        task = self._admitting[request.request_id] = asyncio.create_task(self._admit(request, caller))
        # Unlike awaiting the task, this leaves it running if the client goes away.
        await asyncio.wait([task])
        result = task.result()
        if isinstance(result, LiveExecution):
            return result, False
        return await self.find(request.request_id) if result.state == pb.RUNNING else StoredExecution(result), True

    async def find(self, request_id: str) -> Execution:
        check_name("request_id", request_id, required=True)
        while request_id not in self._live:
            await self._after_admission(request_id)
            turn = await self._workspace.database.read(lambda db: turns.require(db, request_id))
            if turn.state != pb.RUNNING:
                return StoredExecution(turn)
            # It began or ended during the read.
        return self._live[request_id]

    async def stop(self, request_id: str) -> pb.Execution:
        execution = await self.find(request_id)
        if isinstance(execution, LiveExecution):
            execution.interrupt(events.STOPPED)
        outcome = await execution.ended()
        return pb.Execution(
            request_id=request_id,
            conversation=execution.accepted.conversation,
            state=outcome.state,
            outcome=outcome,
            last_seq=execution.last_seq,
        )

    async def watch_download(self, request_id: str) -> AsyncIterator[pb.DownloadProgress]:
        execution = await self.find(request_id)
        model = execution.accepted.model
        if execution.accepted.downloads_model:
            async for done, total in self._local_models.watch(model):
                if execution.outcome is not None:
                    break
                yield pb.DownloadProgress(model=model, done_bytes=done, total_bytes=total)

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """No turn runs meanwhile, and those that the store then has as running are ended afterwards."""
        try:
            await self.close()
            if self._live or self._admitting:
                raise PennyError(Reason.STORE_FAULT, "running turns could not be ended. Stop the daemon first.")
            yield
            await self.recover()
        finally:
            self._is_closing = False

    async def close(self) -> None:
        """Refuse new turns, give running ones a moment, and record the rest as interrupted."""
        self._is_closing = True
        if self._admitting:
            await asyncio.wait(self._admitting.values(), timeout=SHUTDOWN_GRACE_S)
        await self._all_ended()
        for execution in self._live.values():
            execution.interrupt(events.SHUT_DOWN)
        await self._all_ended()

    async def _all_ended(self) -> None:
        endings = asyncio.gather(*(execution.ended() for execution in self._live.values()), return_exceptions=True)
        await asyncio.wait([endings], timeout=SHUTDOWN_GRACE_S)

    async def _after_admission(self, request_id: str) -> None:
        while admission := self._admitting.get(request_id):
            await asyncio.wait([admission])

    async def _admit(self, request: pb.SubmitRequest, caller: str) -> LiveExecution | Turn:
        database = self._workspace.database
        try:
            if request.json_schema:
                await check_schema(request.json_schema)
            result = await when_ready(
                lambda: database.write(lambda db: admit(db, self._workspace, request, caller, self._is_closing))
            )
            return self._launch(result) if isinstance(result, Admitted) else result
        except PennyError as error:
            # A store that cannot be written can still replay.
            if error.reason == Reason.STORE_FAULT and (
                turn := await database.read(lambda db: find_same_request(db, request))
            ):
                return turn
            if error.reason == Reason.BUDGET_EXCEEDED:  # The refusal undid its note of which day it is.
                await database.write(lambda db: ledger.today(db, self._workspace.now_ms(), remember=True))
            log.info("turn refused", request_id=request.request_id, reason=error.reason.value)
            raise
        finally:
            del self._admitting[request.request_id]

    def _launch(self, admitted: Admitted) -> LiveExecution:
        accepted = admitted.accepted
        execution = self._live[accepted.request_id] = LiveExecution(admitted)
        generation = Generation(admitted.call, partial(self._journal.add, execution))
        with structlog.contextvars.bound_contextvars(request_id=accepted.request_id):
            execution.task = asyncio.create_task(self._generate(admitted.call, generation))
        # A callback runs even if the task is cancelled before its first step.
        execution.task.add_done_callback(partial(self._conclude, execution, generation))
        log.info(
            "turn started",
            request_id=accepted.request_id,
            profile=accepted.profile,
            hold=accepted.hold_micros,
        )
        return execution

    async def _generate(self, call: Call, generation: Generation) -> Ending:
        profile = call.route.profile
        if profile.settings.protocol == "local" and call.route.window_tokens:
            async with self._local_models.serve(profile.settings.model, call.route.window_tokens) as socket:
                ending = await generation.run(self._connections, socket)
        else:
            ending = await generation.run(self._connections)
        if ending.reason == "AUTH_FAILED":
            self._workspace.router.forget_key(profile)
        if ending.state == pb.COMPLETED and call.schema is not None:
            return await judge_answer(call.schema, generation.answer.text)
        return ending

    def _conclude(self, execution: LiveExecution, generation: Generation, task: "asyncio.Task[Ending]") -> None:
        if task.cancelled():
            ending = execution.interruption or events.SHUT_DOWN
        elif isinstance(error := task.exception(), PennyError):
            ending = failed(error.reason, error.message)
        elif error:
            log.error("turn crashed", request_id=execution.accepted.request_id, exc_info=error)
            ending = failed("INTERNAL", f"a fault in Penny ({type(error).__name__}). See `penny daemon logs`")
        else:
            ending = task.result()
        now_ms = self._workspace.now_ms()
        duration_ms = min(max(0, now_ms - execution.hold.admitted_ms), 2**32 - 1)
        self._journal.conclude(execution, Conclusion(ending, now_ms, duration_ms, generation.report))

    def _forget(self, execution: LiveExecution) -> None:
        del self._live[execution.accepted.request_id]
        if outcome := execution.outcome:
            log.info(
                "turn ended",
                request_id=execution.accepted.request_id,
                state=pb.State.Name(outcome.state),
                reason=outcome.reason,
                cost=outcome.cost_micros if outcome.HasField("cost_micros") else "unknown",
            )
