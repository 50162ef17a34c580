"""What an HTTP error means: whether anything was generated, whether to retry, and what to tell the owner."""

import asyncio
import contextlib
import json
import re
import time
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import quote

import httpx

from penny.config.loader import Profile
from penny.errors import NO_FIX, Fix
from penny.model.events import Ending, failed
from penny.providers.wire.decoding import describe_error

MAX_ERROR_BODY_BYTES = 64 * 1024
MAX_MESSAGE_CHARS = 1000
_MIN_SECRET_CHARS = 8

# After any other error, the request may have run.
_REFUSALS = (400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 422, 429, 431)
_BODY_TIMEOUT_S = 10
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend(ing)?.limit|billing_hard_limit|credit balance|PerDay", re.I)
_OVERLOADED = re.compile(r"overload|unavailable_error|loading model|UNAVAILABLE\)|server busy|high demand", re.I)
_OVERFLOW = re.compile(r"context.(length|size|window)|prompt is too long|too many tokens|input token count", re.I)
_BAD_KEY = re.compile(r"api.key.(not valid|invalid|expired)|incorrect api key", re.I)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')


class Rejection(NamedTuple):
    ending: Ending
    generated_nothing: bool
    may_retry: bool = False
    retry_after_s: float | None = None


async def read_start(response: httpx.Response, limit: int = MAX_ERROR_BODY_BYTES) -> str:
    body = bytearray()
    with contextlib.suppress(httpx.TransportError, TimeoutError):
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) >= limit:
                    break
    return body[:limit].decode(errors="replace")


def explain(response: httpx.Response, body: str) -> str:
    """The provider's own reason, if the body is JSON. Pages from proxies are not worth quoting."""
    try:
        return describe_error(json.loads(body))
    except (ValueError, RecursionError):
        is_plain = response.headers.get("content-type", "").startswith("text/plain")
        return (is_plain and body.strip()) or response.reason_phrase or "no reason given"


def classify(profile: Profile, key: str, response: httpx.Response, body: str) -> Rejection:
    # Secrets go before anything is cut, or the start of one could be left.
    status, said = response.status_code, without_secrets(explain(response, body), profile, key)
    reason, way_out, fix = _diagnose(profile, status, said, body)
    ending = failed(
        reason, f"the provider answered HTTP {status}: {said[:MAX_MESSAGE_CHARS].rstrip('.')}. {way_out}", fix
    )
    is_busy = reason in ("RATE_LIMITED", "OVERLOADED")
    # Azure can bill a prompt that its filter then rejects.
    is_refusal = (300 <= status < 400 or status in _REFUSALS) and reason != "FILTERED"
    may_retry = is_busy and response.headers.get("x-should-retry") != "false"
    return Rejection(ending, is_busy or is_refusal, may_retry, _retry_after_s(response.headers, body))


def without_secrets(message: str, profile: Profile, key: str) -> str:
    """Providers quote what they were sent, and messages are stored and shown."""
    values = [*profile.settings.extra_headers.values(), *profile.secrets, *map(quote, profile.secrets)]
    for secret in (key, *(word for value in values for word in value.split() if len(word) >= _MIN_SECRET_CHARS)):
        if len(secret) >= _MIN_SECRET_CHARS:
            message = message.replace(secret, "[hidden]")
        elif secret:  # A placeholder such as "x" must not garble every word that holds it.
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[hidden]", message)
    return message[: 2 * MAX_MESSAGE_CHARS].encode(errors="replace").decode()


def _diagnose(profile: Profile, status: int, said: str, body: str) -> tuple[str, str, Fix]:
    if status < 400:
        return "REDIRECT", "Penny follows no redirects: set base_url to the final address", NO_FIX
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(said)):
        return "AUTH_FAILED", "Check the key and its access, or store a new one", Fix("set_key", profile.name)
    if status == 402 or (status < 500 and _OUT_OF_CREDIT.search(body)):
        return "OUT_OF_CREDIT", "Check the account's credit and quota with the provider", NO_FIX
    if status == 429:
        return "RATE_LIMITED", "Wait a little, then retry", Fix("ask_again")
    if status == 529 or (status == 503 and body.lstrip().startswith(("{", "[")) and _OVERLOADED.search(said)):
        return "OVERLOADED", "Wait a little, then retry", Fix("ask_again")
    if status == 404:
        return "MODEL_NOT_FOUND", "Check model and base_url", Fix("list_models", profile.name)
    if status == 413 or (status < 500 and _OVERFLOW.search(said)):
        return "CONTEXT_OVERFLOW", "Send less, or set the profile's context_tokens to the model's window", NO_FIX
    if status == 400 and "content_filter" in said:
        return "FILTERED", "Reword the request", NO_FIX
    if status in _REFUSALS:
        return "REQUEST_REJECTED", f"Check the settings under [profiles.{profile.name}]", NO_FIX
    return "PROVIDER_ERROR", "It may have been billed, so it was not retried. Retry it if you wish", Fix("ask_again")


def _retry_after_s(headers: httpx.Headers, body: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        if milliseconds := headers.get("retry-after-ms"):
            return max(0.0, float(milliseconds) / 1000)
        if when := headers.get("retry-after"):
            is_seconds = when.replace(".", "", 1).isdigit()
            return float(when) if is_seconds else max(0.0, parsedate_to_datetime(when).timestamp() - time.time())
    return float(found[1]) if (found := _RETRY_DELAY.search(body)) else None
