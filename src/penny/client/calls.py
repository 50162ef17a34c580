"""How a call is made: finding the daemon, trying again, paging and resuming.

It is written once, as coroutines. The asyncio client awaits them. The blocking client's primitives block instead
of suspending, so it runs the same coroutines with no event loop.
"""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, MutableSequence, Sequence
from contextlib import aclosing
from copy import copy
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from penny import __version__
from penny.errors import NO_FIX, Fix, PennyError, Reason, known_fix
from penny.limits import MAX_PAGE_SIZE, MAX_RPC_BYTES
from penny.paths import Paths, check_own_file, check_own_folder, grpc_address
from penny.v1 import assistant_pb2 as pb

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_RPC_BYTES),
    ("grpc.default_authority", "localhost"),
    # A new channel must really connect, and not inherit the back-off of one that failed.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.http2.bdp_probe", 0),
)
MAX_RECONNECTS = 4

_NEWER_FIELDS: dict[type[Message], tuple[str, ...]] = {
    pb.SubmitRequest: ("attachments", "options", "max_cost_micros"),
    pb.PreviewContextRequest: ("attachments", "options"),
    pb.ResolveHoldsRequest: ("stopped",),
    pb.UpdateProfileRequest: ("settings", "unset"),
    pb.SetLimitsRequest: ("stopped", "profile"),
}
_RESTART = "Restart it with `penny daemon stop`; the next command starts this version."

Response = TypeVar("Response", bound=Message)
Item = TypeVar("Item")


class OpenStream(Protocol):
    async def initial_metadata(self) -> Any: ...
    def __aiter__(self) -> AsyncIterator[Any]: ...
    def cancel(self) -> object: ...


class Caller(ABC):
    def __init__(
        self,
        socket: Path | None = None,
        *,
        autostart: bool = True,
        caller: str = "",
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        """A `socket`, or PENNY_SOCKET, turns autostart off. `caller` is the `penny-caller` metadata."""
        self.paths = Paths.from_environment()
        given = socket or os.environ.get("PENNY_SOCKET")
        self.socket = Path(given) if given else self.paths.socket
        self.is_own_daemon = not given
        self._autostart = autostart and self.is_own_daemon
        self._metadata = (("penny-caller", caller),) if caller else ()
        self._warn: Callable[[str], None] | None = warn
        self._channel: Any = None

    @abstractmethod
    def _new_channel(self, address: str) -> Any: ...

    @abstractmethod
    async def _send(self, method: Any, request: Message) -> tuple[Any, Any]:
        """Makes a unary call, and returns its response and trailing metadata."""

    @abstractmethod
    def _open(self, method: Any, request: Message) -> OpenStream: ...

    @abstractmethod
    async def _wait_for(self, slow: Callable[[], None]) -> None: ...

    async def _call(self, request: Message, response: type[Response]) -> Response:
        await self._check_fields_are_understood(request)
        failures = 0
        while True:
            try:
                answer: Response
                answer, metadata = await self._send(self._connect().unary_unary(*_rpc(request, response)), request)
            except grpc.RpcError as error:
                failures += 1
                await self._recover(error, failures, request)
            else:
                self._read_metadata(metadata)
                return answer

    async def _pages(self, request: Any, response: type[Response]) -> AsyncGenerator[Response]:
        """It advances `request` from page to page."""
        while True:
            page = await self._call(request, response)
            token = getattr(page, "next_page_token", "")  # A short list has no pages.
            yield page
            if not token:
                return
            request.page_token = token

    async def _merged(
        self, request: Any, response: type[Response], rows: Callable[[Response], MutableSequence[Any]]
    ) -> Response:
        request.page_size = request.page_size or MAX_PAGE_SIZE
        whole, *more = [page async for page in self._pages(request, response)]
        rows(whole).extend(row for page in more for row in rows(page))
        whole.ClearField("next_page_token")
        return whole

    async def _stream(self, request: Message, response: type[Response]) -> AsyncGenerator[Response]:
        """Only a turn's events can be resumed, so this tries again only until its first message."""
        has_begun, failures = False, 0
        while True:
            call = self._begin(request, response)
            try:
                async for message in call:
                    has_begun = True
                    yield message
                return
            except grpc.RpcError as error:
                failures += 1
                await self._recover(error, MAX_RECONNECTS if has_begun else failures, request)
            finally:
                call.cancel()

    def _begin(self, request: Message, response: type[Message]) -> OpenStream:
        return self._open(self._connect().unary_stream(*_rpc(request, response)), request)

    def _connect(self) -> Any:
        if self._channel is None:
            # Checked at every connection, since prompts and keys go to whoever listens there.
            if self.is_own_daemon:
                check_own_folder(self.paths.data)
            check_own_file(self.socket)
            self._channel = self._new_channel(grpc_address(self.socket))
        return self._channel

    async def _check_fields_are_understood(self, request: Message) -> None:
        """A daemon left running from before an upgrade would drop them unseen, and act on the rest."""
        newer = _NEWER_FIELDS.get(type(request))
        if newer and (used := [field.name for field, _ in request.ListFields() if field.name in newer]):
            version = (await self._call(pb.GetStatusRequest(), pb.Status)).version
            if version != __version__:
                message = f"nothing was sent, as a daemon of version {version} may drop {', '.join(used)}. {_RESTART}"
                raise PennyError(Reason.DAEMON_UNREACHABLE, message)

    def _read_metadata(self, pairs: Iterable[Any] | None) -> dict[str, Any]:
        metadata = dict(tuple(pairs or ()))
        version = metadata.get("penny-version", __version__)
        if version != __version__ and self._warn:
            self._warn(f"the daemon is version {version}, and this client is {__version__}. {_RESTART}")
            self._warn = None
        return metadata

    async def _recover(self, error: Any, failures: int, request: Message) -> None:
        """Returns only if the connection was lost and the request is worth sending again."""
        details = self._read_metadata(error.trailing_metadata()).get("grpc-status-details-bin")
        if details:
            raise _refusal(details) from None
        code = error.code()
        if code == grpc.StatusCode.UNIMPLEMENTED:
            raise PennyError(Reason.DAEMON_UNREACHABLE, f"the daemon is from another version. {_RESTART}") from None
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            raise PennyError(Reason.INPUT_TOO_LARGE, f"the message is too large: {error.details()}.") from None
        # A daemon that shuts down cancels the streams that are still open.
        if code not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            raise PennyError(Reason.INTERNAL, f"the call failed: {code.name}: {error.details()}") from None
        if failures >= (MAX_RECONNECTS if self._autostart else 2):
            raise self._unreachable(getattr(request, "request_id", "")) from None
        try:
            if self._autostart:
                from penny.client.launcher import ensure_running

                await self._wait_for(lambda: ensure_running(self.paths))
        finally:
            self._channel = None  # Not closed: that would cancel other calls before they can resume.

    def _unreachable(self, request_id: str) -> PennyError:
        later = f" If request {request_id} had started, it can be replayed." if request_id else ""
        way_out = "Start it with `penny daemon start`." if self.is_own_daemon else "Check PENNY_SOCKET."
        return PennyError(
            Reason.DAEMON_UNREACHABLE,
            f"no daemon answers at {self.socket}. {way_out}{later}",
            Fix("replay", request_id) if request_id else NO_FIX,
        )


class BaseListing(Generic[Response, Item]):
    """A list that is fetched a page at a time, as it is read."""

    def __init__(
        self, caller: Caller, request: Message, response: type[Response], items: Callable[[Response], Sequence[Item]]
    ) -> None:
        self._caller = caller
        self._request = request
        self._response = response
        self._items_of = items

    async def _first_page(self) -> Response:
        return await self._caller._call(self._request, self._response)

    async def _pages(self, limit: int = 0) -> AsyncGenerator[Response]:
        request: Any = copy(self._request)
        if limit:
            request.page_size = min(limit, MAX_PAGE_SIZE)
        async with aclosing(self._caller._pages(request, self._response)) as pages:
            async for page in pages:
                yield page
                if limit:
                    limit -= len(self._items_of(page))
                    if limit <= 0:
                        return
                    request.page_size = min(limit, MAX_PAGE_SIZE)

    async def _items(self) -> AsyncGenerator[Item]:
        async with aclosing(self._pages()) as pages:
            async for page in pages:
                for item in self._items_of(page):
                    yield item


class BaseEventStream:
    """A turn's events, each exactly once, across lost connections.

    The request is sent when the stream is first read. Leaving the stream does not stop the turn.
    """

    def __init__(self, caller: Caller, request: pb.SubmitRequest | pb.ReplayRequest) -> None:
        self.request_id = request.request_id
        self.last_seq = request.after_seq
        # Whether a Submit met an existing turn. None until the daemon has answered.
        self.replayed: bool | None = None
        # Whether that answer was to a Submit sent again, which may have met the turn that it began itself.
        self.resubmitted = False
        self.accepted: pb.Accepted | None = None
        self.outcome: pb.Outcome | None = None
        self._caller = caller
        self._first_request = request
        self._failures = 0

    async def _events(self) -> AsyncGenerator[pb.Event]:
        await self._caller._check_fields_are_understood(self._next_request())
        while self.outcome is None:
            request = self._next_request()
            call = self._caller._begin(request, pb.Event)
            try:
                self._note_metadata(self._caller._read_metadata(await call.initial_metadata()))
                async for event in call:
                    self._advance(event)
                    yield event
                self._check_ended()
                return
            except grpc.RpcError as error:
                self._failures += 1
                if self.outcome is None:
                    await self._caller._recover(error, self._failures, request)
            finally:
                call.cancel()

    def _next_request(self) -> pb.SubmitRequest | pb.ReplayRequest:
        if self.last_seq == self._first_request.after_seq:
            return self._first_request  # Submitting again is safe: the id generates once at most.
        return pb.ReplayRequest(request_id=self.request_id, after_seq=self.last_seq)

    def _note_metadata(self, metadata: dict[str, Any]) -> None:
        if self.replayed is None and "penny-replayed" in metadata:
            self.replayed = metadata["penny-replayed"] == "true"
            self.resubmitted = self._failures > 0

    def _advance(self, event: pb.Event) -> None:
        if event.seq != self.last_seq + 1:
            raise PennyError(Reason.INTERNAL, f"the daemon sent event {event.seq} after event {self.last_seq}.")
        self.last_seq, self._failures = event.seq, 0
        if event.HasField("accepted"):
            self.accepted = event.accepted
        elif event.HasField("outcome"):
            self.outcome = event.outcome

    def _check_ended(self) -> None:
        """A stream may lack its outcome only if the cursor was already past it."""
        if self.outcome is None and not 0 < self._first_request.after_seq == self.last_seq:
            raise PennyError(
                Reason.INTERNAL, "the stream ended early. Replay the request.", Fix("replay", self.request_id)
            )


def _rpc(request: Message, response: type[Message]) -> tuple[str, object, object]:
    """What gRPC needs to know of the RPC that takes this request."""
    name = request.DESCRIPTOR.name.removesuffix("Request")
    return f"/penny.v1.Assistant/{name}", type(request).SerializeToString, response.FromString


def _refusal(details: bytes) -> PennyError:
    from google.rpc import error_details_pb2, status_pb2

    status, info = status_pb2.Status.FromString(details), error_details_pb2.ErrorInfo()
    for detail in status.details:
        detail.Unpack(info)
    metadata = dict(info.metadata)
    fix = known_fix(metadata.pop("fix", ""), metadata.pop("fix_target", ""))
    return PennyError(Reason.__members__.get(info.reason, Reason.INTERNAL), status.message, fix, **metadata)
