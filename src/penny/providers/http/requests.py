"""Puts a protocol's request together with a profile's address, key and extras."""

from collections.abc import AsyncIterator
from functools import lru_cache

import httpx
import msgspec

from penny import __version__
from penny.config.loader import Profile
from penny.providers.http.optional_fields import without
from penny.providers.wire import anthropic, gemini, ollama, openai_chat, openai_responses
from penny.providers.wire.decoding import Call, Json, Wire

WIRES: dict[str, Wire] = {
    "openai": openai_chat.WIRE,
    "openai-responses": openai_responses.WIRE,
    "anthropic": anthropic.WIRE,
    "gemini": gemini.WIRE,
    "ollama": ollama.WIRE,
    "local": openai_chat.WIRE,
}
CONNECT_TIMEOUT_S = 15


class Body(httpx.AsyncByteStream):
    """Knows whether it was ever asked for. Until then, the provider surely generated nothing."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.is_sent = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.is_sent = True
        yield self.content


def generation_request(call: Call, rejected: frozenset[str] = frozenset()) -> tuple[httpx.Request, Body]:
    """`rejected` names the optional fields that the server does not take."""
    profile = call.route.profile
    path, fields = WIRES[profile.settings.protocol].request(call)
    fields = without(_merged(profile.preset.body, fields), rejected, profile.settings)
    body = Body(msgspec.json.encode(_merged(fields, profile.settings.extra_body)))
    return build_request(profile, call.api_key, path, body), body


def build_request(profile: Profile, key: str, path: str, body: Body | None = None) -> httpx.Request:
    wire = WIRES[profile.settings.protocol]
    url = _url(profile.base_url, wire.version_suffix, path)
    headers = {
        "host": url.netloc.decode(),
        "user-agent": f"penny/{__version__}",
        # A compressed body could unpack to any size.
        "accept-encoding": "identity",
        **wire.headers,
    }
    if body:
        headers |= {"content-type": "application/json", "content-length": str(len(body.content))}
    if key:
        name = profile.preset.key_header or wire.key_header
        headers[name] = f"Bearer {key}" if name == "authorization" else key
    headers |= {name.lower(): value.strip() for name, value in profile.settings.extra_headers.items()}
    return httpx.Request(
        "POST" if body else "GET",
        url,
        headers=headers,
        stream=body,
        extensions={"timeout": {"connect": CONNECT_TIMEOUT_S}},
    )


@lru_cache
def _url(base_url: str, version_suffix: str, path: str) -> httpx.URL:
    base, _, query = base_url.partition("?")
    address = base.rstrip("/").removesuffix(version_suffix) + path
    return httpx.URL(f"{address}{'&' if '?' in path else '?'}{query}" if query else address)


def _merged(under: Json, over: Json) -> Json:
    merged = under | over
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            merged[key] = _merged(under[key], over[key])
        elif isinstance(under[key], list) and isinstance(over[key], list):
            merged[key] = under[key] + over[key]
    return merged
