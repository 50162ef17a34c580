"""Asks a provider which models it has."""

import asyncio
import re
from datetime import UTC, datetime
from typing import Any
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
# Most lists do not say what a model is for, so its name has to. On other servers the owner chooses the names.
_NOT_FOR_CHAT = re.compile(r"embed|rerank|whisper", re.I)
_HOSTED_NOT_FOR_CHAT = re.compile(
    r"\b(tts|transcribe|realtime|audio|live|orpheus|image|imagine|dall-e|sora|moderation|babbage|davinci)\b", re.I
)


class _Model(Struct, rename={"methods": "supportedGenerationMethods"}):
    id: str = ""
    name: str | None = None
    methods: list[str] | None = None  # Gemini
    # Servers give these names to things of many shapes.
    shutdown_date: Any = None  # OpenAI
    capabilities: Any = None  # Mistral
    architecture: Any = None  # OpenRouter

    @property
    def title(self) -> str:
        return self.id or (self.name or "").removeprefix("models/")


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
        names.update(model.title for model in page.data or page.models or () if _can_chat(model, profile))
        if not (page.next_token or page.has_more):
            break
        cursor = {"pageToken": page.next_token} if page.next_token else {"after_id": page.last_id}
        path = f"{first_path}{'&' if '?' in first_path else '?'}{urlencode(cursor)}"
    return sorted(filter(None, names))


def _can_chat(model: _Model, profile: Profile) -> bool:
    if isinstance(model.shutdown_date, str) and "" < model.shutdown_date < datetime.now(UTC).date().isoformat():
        return False
    if model.methods is not None and "generateContent" not in model.methods:
        return False
    match model.capabilities, model.architecture:
        case ({"completion_chat": bool(can_chat)}, _):
            return can_chat
        case (_, {"output_modalities": list(kinds)}) if "text" not in kinds:
            return False
    is_hosted = profile.preset.name and not profile.preset.is_local
    return not (_NOT_FOR_CHAT.search(model.title) or (is_hosted and _HOSTED_NOT_FOR_CHAT.search(model.title)))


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
