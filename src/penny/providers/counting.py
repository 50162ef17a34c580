"""Asks a provider how many tokens a prompt has, on the endpoints that count for free."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from penny.providers.http.connections import Connections
from penny.providers.http.rejections import read_start
from penny.providers.http.requests import Body, build_request
from penny.providers.wire.decoding import Call, Json

_TIMEOUT_S = 15


class _Count(msgspec.Struct, rename={"total_tokens": "totalTokens"}):
    input_tokens: int = 0
    total_tokens: int = 0


def _anthropic(call: Call) -> tuple[str, Json]:
    body: Json = {"model": call.route.profile.settings.model, "messages": _messages(call)}
    return "/v1/messages/count_tokens", body | ({"system": call.system} if call.system else {})


def _responses(call: Call) -> tuple[str, Json]:
    body: Json = {"model": call.route.profile.settings.model, "input": _messages(call)}
    return "/responses/input_tokens", body | ({"instructions": call.system} if call.system else {})


def _gemini(call: Call) -> tuple[str, Json]:
    model = quote(call.route.profile.settings.model.removeprefix("models/"), safe="")
    contents = [
        {"role": "model" if message.role == "assistant" else "user", "parts": [{"text": message.text}]}
        for message in call.messages
    ]
    return f"/v1beta/models/{model}:countTokens", {"contents": contents}


def _messages(call: Call) -> list[dict[str, Any]]:
    return [{"role": message.role, "content": message.text} for message in call.dialogue]


# By protocol, or by protocol and preset where only the vendor's own server has the endpoint.
_ENDPOINTS: dict[str | tuple[str, str], Callable[[Call], tuple[str, Json]]] = {
    "anthropic": _anthropic,
    "gemini": _gemini,
    "openai-responses": _responses,
    ("openai", "openai"): _responses,
}


async def count_tokens(connections: Connections, call: Call) -> int:
    """Zero if the provider cannot say."""
    profile = call.route.profile
    protocol = profile.settings.protocol
    if endpoint := _ENDPOINTS.get(protocol) or _ENDPOINTS.get((protocol, profile.preset.name)):
        path, body = endpoint(call)
        request = build_request(profile, call.api_key, path, Body(msgspec.json.encode(body)))
        with suppress(httpx.TransportError, OSError, msgspec.DecodeError, RecursionError):
            async with asyncio.timeout(_TIMEOUT_S), connections.send(request) as response:
                text = await read_start(response)
            if response.is_success:
                count = msgspec.json.decode(text, type=_Count)
                return min(count.input_tokens or count.total_tokens, call.max_input_tokens)
    return 0
