"""Downloads local models on first use, loads them on demand and unloads them when idle."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from penny.errors import PennyError, Reason
from penny.providers.embedded.child import Child
from penny.providers.embedded.header import MODEST_WINDOW_TOKENS, window_of_file
from penny.providers.embedded.models import KNOWN_MODELS, Weights, check_available, locate
from penny.providers.embedded.sockets import claim_socket, is_listening, remove_if_stale

LOAD_TIMEOUT_S = 600

_ChildT = TypeVar("_ChildT", bound=Child)


class _Server(Child):
    def __init__(self, gguf: Path, context_tokens: int, socket: Path) -> None:
        super().__init__("penny.providers.embedded.server", gguf, context_tokens, socket)
        self.socket = socket
        self.idle_timer: asyncio.TimerHandle | None = None
        # The supervisor does this too, unless it was killed.
        self.task.add_done_callback(lambda _: remove_if_stale(socket))

    @property
    def usable(self) -> bool:
        # The socket tells of a death sooner than the child's pipe does.
        return super().usable and (not self.ready or is_listening(self.socket))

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
        self._downloads: dict[Path, Child] = {}
        self._servers: dict[tuple[Path, int], _Server] = {}
        # Includes those that were replaced above, but have yet to exit.
        self._children: set[Child] = set()
        self._closed = False

    @asynccontextmanager
    async def serve(self, model: str, context_tokens: int) -> AsyncIterator[Path]:
        """Yield a Unix socket that speaks the OpenAI protocol, and keep the model loaded meanwhile.

        A download is registered before the first suspension, so a `watch` that starts later finds it.
        """
        check_available(model)
        weights = locate(model, self._cache)
        if weights.needs_download:
            await self._download(model, weights)
            if context_tokens == MODEST_WINDOW_TOKENS:  # A guess, made before there was a file to read.
                context_tokens = min(context_tokens, window_of_file(weights.gguf))
        server = self._server_for(weights.gguf, context_tokens)
        server.users += 1
        server.cancel_idle_timer()
        try:
            await self._wait_until_loaded(model, server)
            yield server.socket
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
            download = self._adopt(Child("penny.providers.embedded.fetcher", model, self._cache))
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

    def _server_for(self, gguf: Path, context_tokens: int) -> _Server:
        self._require_open()
        server = self._servers.get((gguf, context_tokens))
        if server is not None:
            if server.usable:
                return server
            server.stop()
        for (other_gguf, _), other in self._servers.items():
            if other_gguf == gguf and not other.users:  # The same model under another window only takes memory.
                other.stop()
        taken = {child.socket for child in self._children if isinstance(child, _Server)}
        server = self._adopt(_Server(gguf, context_tokens, claim_socket(self._socket_folder, taken)))
        self._servers[gguf, context_tokens] = server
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

    def _failure(self, step: str, child: Child) -> PennyError:
        ending = "the daemon is shutting down" if self._closed else "its process ended unexpectedly"
        return PennyError(Reason.MODEL_UNAVAILABLE, f"{step}: {child.error or f'{ending}. Ask again.'}")
