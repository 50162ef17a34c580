"""The daemon's side of a worker."""

import asyncio
import atexit
import json
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from typing import Any

IDLE_S = 30


class WorkerDied(Exception):
    """The process ended without an answer, as it does when a job passes its CPU time or its memory."""


class Worker:
    """One process that takes jobs in turn. It starts when it is needed, and ends when it has been idle."""

    def __init__(self, module: str, cpu_s: float) -> None:
        self._module, self._cpu_s = module, cpu_s
        self._process: Process | None = None
        self._turn = asyncio.Lock()
        self._idle_timer: asyncio.TimerHandle | None = None
        atexit.register(self._reap)

    async def ask(self, *arguments: object) -> Any:
        """There is no deadline, so a busy machine only delays the answer. Cancelling ends the job at once."""
        async with self._turn:
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                answer = await self._exchange(json.dumps(arguments).encode() + b"\n")
            except BaseException:
                self.stop()
                raise
            self._idle_timer = asyncio.get_running_loop().call_later(IDLE_S, self.stop)
            return json.loads(answer)

    def stop(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            self._process = None

    def _reap(self) -> None:
        """At exit, when the event loop is gone."""
        if self._process and self._process.returncode is None:
            with suppress(OSError):
                os.kill(self._process.pid, signal.SIGKILL)
                os.waitpid(self._process.pid, 0)

    async def _exchange(self, job: bytes) -> bytes:
        if self._process is None or self._process.returncode is not None:
            command = [sys.executable, "-P", "-m", self._module, str(os.getpid()), str(self._cpu_s)]
            # A traceback could quote the job. A session of its own keeps the child from a terminal's Ctrl-C.
            self._process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
            )
        jobs, answers = self._process.stdin, self._process.stdout
        assert jobs and answers
        with suppress(OSError, RuntimeError):  # uvloop raises the second once the other end has closed.
            jobs.write(job)
        try:
            return await answers.readuntil()
        except (asyncio.IncompleteReadError, OSError):
            raise WorkerDied from None
