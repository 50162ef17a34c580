"""The daemon's side of the link to a child process. `supervisor` is the other side."""

import asyncio
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process


class Child:
    """One run of a child. It has a task of its own, so no caller's cancellation can strand the process."""

    def __init__(self, module: str, *arguments: object) -> None:
        self.users = 0
        self.progress = (0, 0)
        self.ready = False
        self.ended = False
        self.error: str | None = None
        self._stopping = False
        self._process: Process | None = None
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(self._run(module, [str(argument) for argument in arguments]))

    @property
    def usable(self) -> bool:
        return not (self.ended or self._stopping or self.error)

    async def changed(self) -> None:
        await self._changed.wait()

    def stop(self) -> None:
        self._stopping = True
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def _run(self, module: str, arguments: list[str]) -> None:
        try:
            # Standard error is dropped because llama.cpp quotes requests there. A session of its own
            # keeps the child from a terminal's Ctrl-C.
            command = [sys.executable, "-P", "-m", module, *arguments]
            self._process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
            )
            if self._stopping:
                self.stop()
            assert self._process.stdout is not None
            async for line in self._process.stdout:
                self._record(line)
        except OSError as error:
            self.error = f"its process could not start ({error}). Fix that and restart the daemon."
        finally:
            self.stop()
            if self._process:
                await self._process.wait()
            self.ended = True
            self._announce()

    def _record(self, line: bytes) -> None:
        match json.loads(line):
            case {"progress": [done_bytes, total_bytes]}:
                self.progress = (done_bytes, total_bytes)
            case {"ready": True}:
                self.ready = True
            case {"error": message}:
                self.error = message
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
