"""Asks a provider which models it has."""

import asyncio
from urllib.parse import urlencode

import httpx
import msgspec
from msgspec import Struct

from penny.config.loader import Profile
from penny.errors import NO_FIX, PennyError, Reason
from penny.limits import MAX_PROVIDER_FRAME_BYTES
from penny.providers.http.connections import Connections
from penny.providers.http.rejections import classify, read_start, without_secrets
from penny.providers.http.requests import WIRES, build_request

_TIMEOUT_S = 30
_MAX_PAGES = 20


class _Model(Struct, rename={"methods": "supportedGenerationMethods"}):
    id: str = ""
    name: str = ""
    methods: list[str] | None = None


class _Page(Struct, rename={"next_token": "nextPageToken"}):
    """The shapes of all the protocols at once."""

    data: list[_Model] | None = None
    models: list[_Model] | None = None
    has_more: bool | None = None
    last_id: str | None = None
    next_token: str | None = None


async def list_models(connections: Connections, profile: Profile, key: str) -> list[str]:
    path = first_path = WIRES[profile.settings.protocol].models_path
    names: set[str] = set()
    for _ in range(_MAX_PAGES):
        page = await _fetch(connections, profile, key, path)
        for model in page.data or page.models or ():
            if model.methods is None or "generateContent" in model.methods:
                names.add(model.id or model.name.removeprefix("models/"))
        if not (page.next_token or page.has_more):
            break
        cursor = {"pageToken": page.next_token} if page.next_token else {"after_id": page.last_id}
        path = f"{first_path}{'&' if '?' in first_path else '?'}{urlencode(cursor)}"
    return sorted(filter(None, names))


async def _fetch(connections: Connections, profile: Profile, key: str, path: str) -> _Page:
    request, reason, fix = build_request(profile, key, path), Reason.MODEL_UNAVAILABLE, NO_FIX
    try:
        async with asyncio.timeout(_TIMEOUT_S), connections.send(request) as response:
            body = await read_start(response, MAX_PROVIDER_FRAME_BYTES)
        if response.is_success:
            return msgspec.json.decode(body, type=_Page)
        ending = classify(profile, key, response, body).ending
        cause = ending.message
        if ending.reason == "AUTH_FAILED":
            reason, fix = Reason.KEY_UNAVAILABLE, ending.fix
    except (msgspec.DecodeError, RecursionError):
        cause = "its answer is not a list of models. Check base_url and protocol"
    except (httpx.TransportError, OSError) as error:
        cause = f"{error or type(error).__name__}. Check base_url, and that the server is up"
    message = f"cannot list the models at {request.url.netloc.decode()}: {cause}."
    raise PennyError(reason, without_secrets(message, profile, key), fix)
