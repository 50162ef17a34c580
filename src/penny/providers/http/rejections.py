"""What a provider's error means: whether anything was generated, whether to retry, and what to tell the owner."""

import asyncio
import contextlib
import json
import re
import time
from collections.abc import Container
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import quote

import httpx

from penny.config.loader import Profile
from penny.errors import Fix, Remedy
from penny.model.events import Ending, failed
from penny.providers.wire.decoding import describe_error

MAX_ERROR_BODY_BYTES = 64 * 1024
MAX_MESSAGE_CHARS = 1000
_MIN_SECRET_CHARS = 8

# After any other error, the request may have run.
_REFUSALS = (400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 422, 429, 431)
_BODY_TIMEOUT_S = 10
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')


class Rejection(NamedTuple):
    ending: Ending
    generated_nothing: bool
    may_retry: bool = False
    retry_after_s: float | None = None
    # An optional field that the server blames, so that the request may succeed without it.
    field: str | None = None


class _Meaning(NamedTuple):
    reason: str
    # {} stands for the profile's name.
    advice: str
    remedy: Remedy = ""
    generated_nothing: bool = True
    may_retry: bool = False

    def ending(self, profile: Profile, cause: str) -> Ending:
        fix = Fix(self.remedy, "" if self.remedy in ("", "ask_again") else profile.name)
        return failed(self.reason, f"{cause}. {self.advice.format(profile.name)}", fix)


_REDIRECT = _Meaning("REDIRECT", "Penny follows no redirects: set base_url to the final address")
_BAD_KEY = _Meaning("AUTH_FAILED", "Check the key and its access, or store a new one", "set_key")
_NO_CREDIT = _Meaning("OUT_OF_CREDIT", "Check the account's credit and quota with the provider")
_RATE_LIMITED = _Meaning("RATE_LIMITED", "Wait a little, then retry", "ask_again", may_retry=True)
_OVER_ANY_MINUTE = _Meaning(
    "RATE_LIMITED",
    "The prompt and the output cap together are more than the account may use in a minute, so waiting cannot help. "
    "Lower max_output_tokens under [profiles.{}], or send less",
)
_OVERLOADED = _RATE_LIMITED._replace(reason="OVERLOADED")
_NO_MODEL = _Meaning("MODEL_NOT_FOUND", "Check model and base_url", "list_models")
_OVERFLOW = _Meaning("CONTEXT_OVERFLOW", "Send less, or set the profile's context_tokens to the model's window")
_BLOCKED = _Meaning("FILTERED", "Reword the request")
_REJECTED = _Meaning("REQUEST_REJECTED", "Check the settings under [profiles.{}]")
_NOT_ON_CHAT = _REJECTED._replace(
    advice='For a model of the Responses API, set protocol = "openai-responses" under [profiles.{}]'
)
_OVER_THE_PRICE = _REJECTED._replace(
    advice="No upstream serves it at the price that Penny holds. Set input_price and output_price under [profiles.{}]"
)
_UNKNOWN = _Meaning(
    "PROVIDER_ERROR",
    "It may have been billed, so it was not retried. Retry it if you wish",
    "ask_again",
    generated_nothing=False,
)


class _Rule(NamedTuple):
    meaning: _Meaning
    statuses: Container[int]
    # Patterns for the provider's words and code, and for the whole body. An empty field matches anything.
    said: str = ""
    body: str = ""
    preset: str = ""
    protocol: str = ""

    def matches(self, profile: Profile, status: int, said: str, body: str) -> bool:
        return (
            status in self.statuses
            and self.preset in ("", profile.preset.name)
            and self.protocol in ("", profile.settings.protocol)
            and bool(re.search(self.said, said, re.I) and re.search(self.body, body, re.I))
        )


_CLIENT_ERRORS = range(400, 500)
_JSON = r"^\s*[{\[]"
# The first that matches applies.
_RULES = (
    _Rule(_REDIRECT, range(300, 400)),
    _Rule(_BAD_KEY, (401,)),
    _Rule(_BAD_KEY, (400,), said="api.key.(not valid|invalid|expired)|incorrect api key"),
    # OpenRouter's moderation and guardrails.
    _Rule(_BLOCKED, (403,), said=r"\((content_policy_violation|refusal)\)$"),
    _Rule(_BLOCKED, (403,), body='"(flagged_input|patterns)"|"Request blocked', preset="openrouter"),
    _Rule(_NO_CREDIT, (402,)),
    _Rule(
        _NO_CREDIT, _CLIENT_ERRORS, body="insufficient_quota|spend(ing)?.limit|billing_hard_limit|credit.balance|PerDay"
    ),
    _Rule(
        _NO_CREDIT, _CLIENT_ERRORS, said="reached your specified (workspace )?API usage limits|(available|any) credits"
    ),
    _Rule(_BAD_KEY, (403,)),
    # Groq answers 413, and OpenAI 429.
    _Rule(_OVER_ANY_MINUTE, (413,), body="rate_limit_exceeded|tokens per min"),
    _Rule(_OVER_ANY_MINUTE, (429,), said="request too large.{0,200}tokens per min"),
    _Rule(_RATE_LIMITED, (429,)),
    _Rule(_OVERLOADED, (529,)),
    _Rule(
        _OVERLOADED,
        (503,),
        said=r"overload|unavailable_error|loading model|UNAVAILABLE\)|server busy|high demand",
        body=_JSON,
    ),
    # There it means that no provider took the request.
    _Rule(_OVERLOADED, (503,), body=r'"code":\s*503', preset="openrouter"),
    _Rule(
        _NOT_ON_CHAT,
        (400, 404),
        said="v1/responses|responses api|not a chat model|chatCompletion operation does not work",
        protocol="openai",
    ),
    _Rule(_OVER_THE_PRICE, (404,), said="max.price", preset="openrouter"),
    _Rule(_NO_MODEL, (404,)),
    _Rule(_OVERFLOW, (413,)),
    _Rule(
        _OVERFLOW,
        _CLIENT_ERRORS,
        said="context.(length|size|window)|prompt is too long|too many tokens|input token count|maximum prompt length",
    ),
    # Azure can bill a prompt that its filter then rejects.
    _Rule(_BLOCKED._replace(generated_nothing=False), (400,), said="content_filter"),
    _Rule(_REJECTED, _REFUSALS),
)
# The codes of errors that come inside a response whose status was 200.
_CODES = {
    "overloaded_error": _OVERLOADED,
    "provider_overloaded": _OVERLOADED,
    "server_is_overloaded": _OVERLOADED,
    "rate_limit_error": _RATE_LIMITED,
    "rate_limit_exceeded": _RATE_LIMITED,
    "context_length_exceeded": _OVERFLOW,
    "content_policy_violation": _BLOCKED,
    "refusal": _BLOCKED,
}


async def read_start(response: httpx.Response, limit: int = MAX_ERROR_BODY_BYTES) -> str:
    body = bytearray()
    with contextlib.suppress(httpx.TransportError, TimeoutError):
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) >= limit:
                    break
    return body[:limit].decode(errors="replace")


def _explain(response: httpx.Response, body: str) -> str:
    """The provider's own reason, if the body is JSON. Pages from proxies are not worth quoting."""
    try:
        return describe_error(json.loads(body))
    except (ValueError, RecursionError):
        is_plain = response.headers.get("content-type", "").startswith("text/plain")
        return (is_plain and body.strip()) or response.reason_phrase or "no reason given"


def classify(profile: Profile, key: str, response: httpx.Response, body: str) -> Rejection:
    # Secrets go before anything is cut, or the start of one could be left.
    status, said = response.status_code, without_secrets(_explain(response, body), profile, key)
    meaning = next((rule.meaning for rule in _RULES if rule.matches(profile, status, said, body)), _UNKNOWN)
    ending = meaning.ending(profile, f"the provider answered HTTP {status}: {said[:MAX_MESSAGE_CHARS].rstrip('.')}")
    may_retry = meaning.may_retry and response.headers.get("x-should-retry") != "false"
    return Rejection(ending, meaning.generated_nothing, may_retry, _retry_after_s(response.headers, body))


def classify_in_stream(profile: Profile, key: str, error: object, *, came_first: bool) -> Rejection | None:
    """None unless its code says more than that it failed. Once the model has begun, a retry could be billed twice."""
    said = describe_error(error)
    meaning = next((meaning for code, meaning in _CODES.items() if said.endswith(f"({code})")), None)
    if meaning is None or (meaning.may_retry and not came_first):
        return None
    cause = f"the provider reported an error: {without_secrets(said, profile, key)[:MAX_MESSAGE_CHARS]}"
    return Rejection(meaning.ending(profile, cause), generated_nothing=meaning.may_retry, may_retry=meaning.may_retry)


def without_secrets(message: str, profile: Profile, key: str) -> str:
    """Providers quote what they were sent, and messages are stored and shown."""
    values = [*profile.settings.extra_headers.values(), *profile.secrets, *map(quote, profile.secrets)]
    for secret in (key, *(word for value in values for word in value.split() if len(word) >= _MIN_SECRET_CHARS)):
        if len(secret) >= _MIN_SECRET_CHARS:
            message = message.replace(secret, "[hidden]")
        elif secret:  # A placeholder such as "x" must not garble every word that holds it.
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[hidden]", message)
    return message[: 2 * MAX_MESSAGE_CHARS].encode(errors="replace").decode()


def _retry_after_s(headers: httpx.Headers, body: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        if milliseconds := headers.get("retry-after-ms"):
            return max(0.0, float(milliseconds) / 1000)
        if when := headers.get("retry-after"):
            is_seconds = when.replace(".", "", 1).isdigit()
            return float(when) if is_seconds else max(0.0, parsedate_to_datetime(when).timestamp() - time.time())
    return float(found[1]) if (found := _RETRY_DELAY.search(body)) else None
