"""Downloads local models on first use, loads them on demand and unloads them when idle."""

import asyncio
import itertools
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from penny.errors import NO_FIX, Fix, PennyError, Reason
from penny.providers.embedded.header import MODEST_WINDOW_TOKENS, window_of_file
from penny.providers.embedded.models import KNOWN_MODELS, Weights, check_available, locate
from penny.providers.embedded.server import is_listening, remove_if_stale

LOAD_TIMEOUT_S = 600

_ChildT = TypeVar("_ChildT", bound="_Child")


class _Child:
    """The daemon's end of a child process, whose own end is `supervisor`.

    It has a task of its own, so no caller's cancellation can strand the process.
    """

    def __init__(self, module: str, *arguments: object) -> None:
        self.users = 0
        self.progress = (0, 0)
        self.ready = False
        self.ended = False
        self.error: str | None = None
        self.fix = NO_FIX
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
            case {"error": message, "fix": [action, target]}:
                self.error, self.fix = message, Fix(action, target)
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


class _Server(_Child):
    def __init__(self, gguf: Path, window_tokens: int, socket_path: Path) -> None:
        super().__init__("penny.providers.embedded.server", gguf, window_tokens, socket_path)
        self.socket_path = socket_path
        self.idle_timer: asyncio.TimerHandle | None = None
        # The supervisor does this too, unless it was killed.
        self.task.add_done_callback(lambda _: remove_if_stale(socket_path))

    @property
    def usable(self) -> bool:
        # The socket tells of a death sooner than the child's pipe does.
        return super().usable and (not self.ready or is_listening(self.socket_path))

    def cancel_idle_timer(self) -> None:
        if self.idle_timer:
            self.idle_timer.cancel()

    def stop(self) -> None:
        self.cancel_idle_timer()
        super().stop()


class LocalModels:
    """`socket_folder` belongs to this instance alone; `cache` may be shared with other daemons."""

    def __init__(self, socket_folder: Path, cache: Path, idle_s: float = 300) -> None:
        self._socket_folder = socket_folder.absolute()
        self._cache = cache.absolute()
        self._idle_s = idle_s
        self._downloads: dict[Path, _Child] = {}
        self._servers: dict[tuple[Path, int], _Server] = {}
        # Includes those that were replaced above, but have yet to exit.
        self._children: set[_Child] = set()
        self._closed = False

    @asynccontextmanager
    async def serve(self, model: str, window_tokens: int) -> AsyncIterator[Path]:
        """Yield a Unix socket that speaks the OpenAI protocol, and keep the model loaded meanwhile.

        A download is registered before the first suspension, so a `watch` that starts later finds it.
        """
        check_available(model)
        weights = locate(model, self._cache)
        if weights.needs_download:
            await self._download(model, weights)
            if window_tokens == MODEST_WINDOW_TOKENS:  # A guess, made before there was a file to read.
                window_tokens = min(window_tokens, window_of_file(weights.gguf))
        server = self._server_for(weights.gguf, window_tokens)
        server.users += 1
        server.cancel_idle_timer()
        try:
            await self._wait_until_loaded(model, server)
            yield server.socket_path
        finally:
            server.users -= 1
            if not server.users and not server.ended:
                server.idle_timer = asyncio.get_running_loop().call_later(self._idle_s, server.stop)

    async def watch(self, model: str) -> AsyncIterator[tuple[int, int]]:
        """Yield (done_bytes, total_bytes) until the download under way, if any, has ended in any way.

        A slow reader skips to the latest figures. The total is 0 until it is known.
        """
        download = self._downloads.get(locate(model, self._cache).gguf)
        if download is None or download.ended:
            return
        shown = None
        while shown != download.progress or not download.ended:
            if shown == download.progress:
                await download.changed()
            else:
                shown = download.progress
                yield shown

    async def aclose(self) -> None:
        self._closed = True
        for child in self._children:
            child.stop()
        if self._children:
            await asyncio.wait([child.task for child in self._children])

    async def _download(self, model: str, weights: Weights) -> None:
        assert weights.source is not None
        download = self._downloads.get(weights.gguf)
        if download is None or not download.usable:
            self._require_open()
            download = self._adopt(_Child("penny.providers.embedded.downloader", model, self._cache))
            download.progress = (0, KNOWN_MODELS.get(weights.source.repo, 0))
            self._downloads[weights.gguf] = download
        download.users += 1
        try:
            while not download.ended:
                await download.changed()
        finally:
            download.users -= 1
            if not download.users:
                download.stop()
        if not download.ready:
            raise self._failure(f"could not download {model}", download)

    def _server_for(self, gguf: Path, window_tokens: int) -> _Server:
        self._require_open()
        server = self._servers.get((gguf, window_tokens))
        if server is not None:
            if server.usable:
                return server
            server.stop()
        for (other_gguf, _), other in self._servers.items():
            if other_gguf == gguf and not other.users:  # The same model under another window only takes memory.
                other.stop()
        taken = {child.socket_path for child in self._children if isinstance(child, _Server)}
        server = self._adopt(_Server(gguf, window_tokens, _claim_socket(self._socket_folder, taken)))
        self._servers[gguf, window_tokens] = server
        return server

    async def _wait_until_loaded(self, model: str, server: _Server) -> None:
        try:
            async with asyncio.timeout(LOAD_TIMEOUT_S):
                while not (server.ready or server.ended):
                    await server.changed()
        except TimeoutError:
            server.error = f"it was still loading after {LOAD_TIMEOUT_S} s. Choose a smaller model."
            server.stop()
        if server.ended or server.error:
            raise self._failure(f"could not load {model}", server)

    def _adopt(self, child: _ChildT) -> _ChildT:
        self._children.add(child)
        child.task.add_done_callback(lambda _: self._children.discard(child))
        return child

    def _require_open(self) -> None:
        if self._closed:
            raise PennyError(Reason.MODEL_UNAVAILABLE, "the daemon is shutting down. Ask again.")

    def _failure(self, step: str, child: _Child) -> PennyError:
        ending = "the daemon is shutting down" if self._closed else "its process ended unexpectedly"
        return PennyError(Reason.MODEL_UNAVAILABLE, f"{step}: {child.error or f'{ending}. Ask again.'}", child.fix)


def _claim_socket(folder: Path, taken: Collection[Path]) -> Path:
    """Clear away what dead servers left, and pick a name that is no longer than `penny.sock`."""
    for path in folder.glob("m[0-9]*.sock"):
        if path not in taken and path.is_socket():
            path.unlink(missing_ok=True)
    names = (folder / f"m{number}.sock" for number in itertools.count())
    return next(path for path in names if path not in taken and not path.exists())
