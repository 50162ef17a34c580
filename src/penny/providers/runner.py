"""Runs one generation over HTTP for any protocol: retries, deadlines and the checks on completion."""

import asyncio
import contextlib
import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx
import structlog

from penny.budget.charges import Report
from penny.errors import NO_FIX, Fix
from penny.model.events import COMPLETED, Ending, State, failed
from penny.model.parts import Part
from penny.providers.http.connections import Connections
from penny.providers.http.optional_fields import blamed_field
from penny.providers.http.rejections import Rejection, classify, classify_in_stream, read_start, without_secrets
from penny.providers.http.requests import WIRES, Body, generation_request
from penny.providers.wire.answer import Answer, Ended
from penny.providers.wire.decoding import AT_TOKEN_CAP, Call
from penny.providers.wire.framing import Framing, MalformedStream
from penny.providers.wire.think_tags import may_have_tags
from penny.text import is_blank

FIRST_BACKOFF_S = 0.25
MAX_RETRY_WAIT_S = 60
# After the marker, how long to wait for the body's end, which keeps the connection reusable.
_DRAIN_S = 0.2
# Setting a timer costs more than decoding a delta, so the idle deadline moves only this often.
_RENEW_S = 0.25

_NO_MARKER = failed("NO_COMPLETION_MARKER", "the stream ended without the provider saying that the answer was whole")
_NO_FINISH_REASON = failed(
    "NO_COMPLETION_MARKER",
    "the stream ended with no finish reason, as it does after an abort. If this server never sends one, set "
    "accept_missing_finish_reason = true in the profile",
)

log = structlog.get_logger()


class Generation:
    """However `run` ends, cancellation included, the attributes say what may have been billed."""

    def __init__(self, call: Call, deliver: Callable[[Part], None]) -> None:
        self.call = call
        self._settings = call.route.profile.settings
        self._wire = WIRES[self._settings.protocol]
        has_tags = self._wire.has_think_tags and may_have_tags(call.route.profile)
        self.answer = Answer(call.route.profile, deliver, has_think_tags=has_tags, wants_json=call.schema is not None)
        self.decoder = self._wire.decoder(call, self.answer)
        self._payloads = 0
        self._rejected_fields: frozenset[str] = frozenset()
        self._unrefused_body: Body | None = None
        self._ends_at = 0.0

    @property
    def generated_nothing(self) -> bool:
        return not (self._unrefused_body and self._unrefused_body.is_sent)

    @property
    def report(self) -> Report:
        route = self.call.route
        return Report(
            self.generated_nothing,
            self.decoder.usage,
            0 if self.decoder.is_free else self.decoder.reported_micros,
            self.decoder.is_free or route.profile.preset.reports_cost,
            max(self.call.max_input_tokens, route.listed_window_tokens),
            route.billable_output_tokens,
            self.decoder.tier,
            self.decoder.region,
        )

    async def run(self, connections: Connections, unix_socket: Path | None = None) -> Ending:
        try:
            ending = await self._run_with_retries(connections, unix_socket)
            self.answer.flush(is_whole=ending == COMPLETED)
        except Ended as early:
            ending = early.ending
        except asyncio.CancelledError:
            with contextlib.suppress(Ended):
                self.answer.flush(is_whole=False)
            raise
        if ending.state != State.FAILED and is_blank(self.answer.text):
            why = "" if ending == COMPLETED else f": {ending.message}"
            if ending == AT_TOKEN_CAP:
                why = (
                    f": its {self.call.route.max_output_tokens:,} output tokens were used up before any text. "
                    f"Raise max_output_tokens under [profiles.{self.call.route.profile.name}]"
                )
            ending = failed("EMPTY_ANSWER", f"the model gave no answer{why}")
        return Ending(
            ending.state,
            ending.reason,
            without_secrets(ending.message, self.call.route.profile, self.call.api_key),
            ending.fix,
        )

    async def _run_with_retries(self, connections: Connections, unix_socket: Path | None) -> Ending:
        self._ends_at = _now() + self._settings.total_timeout_s
        self._rejected_fields = connections.rejected_fields.get(self._server, frozenset())
        retries = 0
        while isinstance(result := await self._attempt(connections, unix_socket), Rejection):
            if result.generated_nothing:
                self._unrefused_body = None
                self.decoder, self._payloads = self._wire.decoder(self.call, self.answer), 0
            if result.field and result.field not in self._rejected_fields:
                log.info("asking again without a field", field=result.field)
                self._rejected_fields |= {result.field}
                continue
            backoff_s = FIRST_BACKOFF_S * 2**retries * random.uniform(1, 1.5)
            wait_s = backoff_s if result.retry_after_s is None else result.retry_after_s
            can_wait = wait_s <= min(MAX_RETRY_WAIT_S, self._ends_at - _now())
            if not (result.may_retry and can_wait and retries < self._settings.max_retries):
                return result.ending
            log.info("retrying", reason=result.ending.reason, wait_s=round(wait_s, 2))
            await asyncio.sleep(wait_s)
            retries += 1
        return result

    async def _attempt(self, connections: Connections, unix_socket: Path | None) -> Ending | Rejection:
        request, body = generation_request(self.call, self._rejected_fields)
        self._unrefused_body = body
        try:
            async with (
                asyncio.timeout_at(self._deadline(self._settings.first_output_timeout_s)) as deadline,
                connections.send(request, unix_socket) as response,
            ):
                if not response.is_success:
                    return await self._rejection(response, body)
                if self._rejected_fields:  # Only now is it known that they were the obstacle.
                    connections.rejected_fields[self._server] = self._rejected_fields
                await self._read_stream(response, deadline)
        except MalformedStream as error:
            return failed("MALFORMED_STREAM", f"the provider's response is not {self._settings.protocol}: {error}")
        except TimeoutError:
            if not self.decoder.is_done:
                return self._timed_out()
        except (httpx.TransportError, OSError) as error:
            if not self.decoder.is_done:
                return self._connection_failed(request.url, error)
        if not self.decoder.is_done:
            return _NO_MARKER
        if error_sent := self.decoder.error:
            came_first = self._payloads == 1 and not (self.answer.chars or self.decoder.usage)
            profile, key = self.call.route.profile, self.call.api_key
            if rejection := classify_in_stream(profile, key, error_sent, came_first=came_first):
                return rejection
        return self.decoder.ending or _NO_FINISH_REASON

    @property
    def _server(self) -> tuple[str, str]:
        return self.call.route.profile.origin, self._settings.model

    async def _rejection(self, response: httpx.Response, sent: Body) -> Rejection:
        error_body = await read_start(response)
        rejection = classify(self.call.route.profile, self.call.api_key, response, error_body)
        if response.status_code in (400, 422) and rejection.ending.reason == "REQUEST_REJECTED":
            return rejection._replace(field=blamed_field(error_body, json.loads(sent.content), self._settings))
        return rejection

    async def _read_stream(self, response: httpx.Response, deadline: asyncio.Timeout) -> None:
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            raise MalformedStream("it is compressed, though Penny asked for no compression")
        decoder, answer = self.decoder, self.answer
        framing, renew_at = Framing(response.headers.get("content-type", "")), 0.0
        async for chunk in response.aiter_raw():
            if decoder.is_done:
                continue
            chars_before = answer.chars
            self._decode(framing.feed(chunk))
            if decoder.is_done:
                deadline.reschedule(_now() + _DRAIN_S)
            elif answer.chars > chars_before and (now := _now()) >= renew_at:
                renew_at = now + _RENEW_S
                deadline.reschedule(self._deadline(self._settings.idle_timeout_s + _RENEW_S))
        # What is left may be a whole last event. If it is a torn one, the marker is missing anyway.
        with contextlib.suppress(MalformedStream):
            self._decode(framing.close())
            if not decoder.is_done:
                decoder.close()
        if not (decoder.is_done or answer.chars or framing.is_labelled_as_stream):
            raise framing.not_an_answer()

    def _decode(self, payloads: Iterator[bytes]) -> None:
        while not self.decoder.is_done and (payload := next(payloads, None)):
            self._payloads += 1
            self.decoder.feed(payload)

    def _deadline(self, seconds: float) -> float:
        return min(_now() + seconds, self._ends_at)

    def _timed_out(self) -> Ending:
        if _now() >= self._ends_at - 0.01:  # Timers may fire a tick early.
            setting, what = "total_timeout_s", "the answer did not end within"
        elif self.answer.chars:
            setting, what = "idle_timeout_s", "the provider sent no more output for"
        else:
            setting, what = "first_output_timeout_s", "the provider sent no output for"
        seconds = getattr(self._settings, setting)
        reason = setting.removesuffix("_s").upper()
        return failed(reason, f"{what} {seconds:g} s. If that is normal for this model, raise {setting}")

    def _connection_failed(self, url: httpx.URL, error: Exception) -> Ending | Rejection:
        where, cause = url.netloc.decode(), str(error) or type(error).__name__
        if not self.generated_nothing:
            return failed("CONNECTION_LOST", f"the connection to {where} broke before the answer ended: {cause}")
        is_untrusted = "CERTIFICATE" in cause
        way_out, fix = "Check base_url, and that the server is up", NO_FIX
        if is_untrusted or isinstance(error, httpx.ProxyError):
            setting = "SSL_CERT_FILE to an absolute path" if is_untrusted else "the proxy variables"
            way_out, fix = f"Set {setting}, then restart the daemon", Fix("restart_daemon")
        ending = failed("UNREACHABLE", f"cannot connect to {where}: {cause}. {way_out}", fix)
        return Rejection(ending, generated_nothing=True, may_retry=not is_untrusted)


def _now() -> float:
    return asyncio.get_running_loop().time()
