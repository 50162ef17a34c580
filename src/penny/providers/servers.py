"""Where a profile's model runs: on a server at its address, or in a child process of the daemon.

`Providers.server` is the one place that tells the two apart. The rest of the daemon sees only `Server`.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple, Protocol

from penny.config.keyfolder import KeyFolder
from penny.config.loader import Profile
from penny.errors import PennyError, Reason
from penny.model.events import Ending
from penny.paths import model_cache
from penny.providers.counting import count_tokens
from penny.providers.embedded import models
from penny.providers.embedded.runtime import LocalModels
from penny.providers.http.connections import Connections
from penny.providers.listing import list_models
from penny.providers.resolve.keys import ApiKeys
from penny.providers.resolve.prices import PriceTable
from penny.providers.resolve.routes import Route, resolve_route
from penny.providers.runner import Generation
from penny.providers.wire.decoding import Call

OLLAMA_WINDOW_TOKENS = 16_384


class Access(NamedTuple):
    """What it takes to use a model now."""

    api_key: str = ""
    needs_download: bool = False
    # One of the small models that Penny offers without being set up.
    is_starter: bool = False


class Server(Protocol):
    def default_window(self, profile: Profile) -> int | None:
        """The window to ask for, if Penny is the one to choose it."""

    async def access(self, profile: Profile) -> Access:
        """Refuses a model that surely cannot be used."""

    async def models(self, profile: Profile, api_key: str | None) -> dict[str, int]:
        """Each with the bytes that it takes to download. With no key given, the profile's own is used."""

    def serve(self, route: Route) -> AbstractAsyncContextManager[Path | None]:
        """Keeps the model ready, and gives the Unix socket to reach it on, if that is the way."""


class _Remote:
    def __init__(self, connections: Connections, api_keys: ApiKeys) -> None:
        self._connections, self._api_keys = connections, api_keys

    def default_window(self, profile: Profile) -> int | None:
        return OLLAMA_WINDOW_TOKENS if profile.settings.protocol == "ollama" else None

    async def access(self, profile: Profile) -> Access:
        return Access(await self._api_keys.get(profile))

    async def models(self, profile: Profile, api_key: str | None) -> dict[str, int]:
        api_key = await self._api_keys.get(profile) if api_key is None else api_key
        try:
            return dict.fromkeys(await list_models(self._connections, profile, api_key), 0)
        except PennyError as error:
            if error.reason == Reason.KEY_UNAVAILABLE:
                self._api_keys.forget(profile)
            raise

    def serve(self, route: Route) -> AbstractAsyncContextManager[None]:
        return nullcontext()


class _Embedded:
    def __init__(self, runtime: LocalModels) -> None:
        self._runtime = runtime

    def default_window(self, profile: Profile) -> int:
        return models.default_window(profile.settings.model)

    async def access(self, profile: Profile) -> Access:
        model = profile.settings.model
        models.check_available(model)
        return Access(needs_download=models.needs_download(model), is_starter=models.is_starter(model))

    async def models(self, profile: Profile, api_key: str | None) -> dict[str, int]:
        return models.KNOWN_MODELS

    def serve(self, route: Route) -> AbstractAsyncContextManager[Path]:
        assert route.window_tokens, "this server gives every route a window"
        return self._runtime.serve(route.profile.settings.model, route.window_tokens)


class Providers:
    def __init__(self, keys: KeyFolder, socket_folder: Path) -> None:
        self._connections, self._api_keys, self._prices = Connections(), ApiKeys(keys), PriceTable()
        self._runtime = LocalModels(socket_folder, model_cache())
        self._remote, self._embedded = _Remote(self._connections, self._api_keys), _Embedded(self._runtime)

    def server(self, profile: Profile) -> Server:
        return self._embedded if profile.is_embedded else self._remote

    async def route(self, profile: Profile, now_ms: int) -> Route:
        return await resolve_route(profile, self.server(profile).default_window(profile), self._prices, now_ms)

    async def run(self, generation: Generation) -> Ending:
        route = generation.call.route
        async with self.server(route.profile).serve(route) as socket:
            ending = await generation.run(self._connections, socket)
        if ending.reason == "AUTH_FAILED":
            self._api_keys.forget(route.profile)
        return ending

    async def count_tokens(self, call: Call) -> int:
        """Zero if the provider cannot say. It costs nothing."""
        return await count_tokens(self._connections, call)

    def watch_download(self, model: str) -> AsyncIterator[tuple[int, int]]:
        """The bytes done and the total, until the download that is under way has ended."""
        return self._runtime.watch(model)

    async def aclose(self) -> None:
        await self._runtime.aclose()
        await self._connections.aclose()
