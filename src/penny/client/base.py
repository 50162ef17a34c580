"""What the blocking and asyncio clients share: requests, errors, and the rules for trying again."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypedDict

import grpc
from google.protobuf.message import Message

from penny import __version__
from penny.errors import PennyError, Reason
from penny.ids import new_request_id
from penny.limits import MAX_RPC_BYTES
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

_RESTART = "Restart it with `penny daemon stop`; the next command starts this version."


class TurnOptions(TypedDict, total=False):
    """The fields of SubmitRequest. A request id is generated if none is given."""

    text: str
    request_id: str | None
    conversation: str | None
    profile: str | None
    system: str | None
    continue_last: bool
    retry: bool
    retry_of: str | None
    json_schema: str | None
    new_conversation_id: str | None
    after_seq: int


def submit_request(options: TurnOptions) -> pb.SubmitRequest:
    fields: dict[str, Any] = dict(options)  # protobuf leaves a field unset when it is given None.
    request = pb.SubmitRequest(**fields)
    if options.get("request_id") is None:
        request.request_id = new_request_id()
    return request


def method_path(request: Message) -> str:
    return f"/penny.v1.Assistant/{request.DESCRIPTOR.name.removesuffix('Request')}"


class Cursor:
    """How far a stream of events has come, and so what to ask for after a lost connection."""

    def __init__(self, request: pb.SubmitRequest | pb.ReplayRequest) -> None:
        self.request_id = request.request_id
        self.last_seq = request.after_seq
        # Whether a Submit met an existing execution. None until the daemon has answered.
        self.replayed: bool | None = None
        # Whether that answer was to a Submit sent again, which may have met the execution that it began itself.
        self.resubmitted = False
        self.accepted: pb.Accepted | None = None
        self.outcome: pb.Outcome | None = None
        self._first_request = request
        self._failures = 0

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
            raise PennyError(Reason.INTERNAL, f"the stream ended early. Try `penny replay {self.request_id}`.")


class Endpoint:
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

    def _address(self) -> str:
        """Checked at every connection, since prompts and keys go to whoever listens there."""
        if self.is_own_daemon:
            check_own_folder(self.paths.data)
        check_own_file(self.socket)
        return grpc_address(self.socket)

    def _read_metadata(self, pairs: Iterable[Any] | None) -> dict[str, Any]:
        metadata = dict(tuple(pairs or ()))
        version = metadata.get("penny-version", __version__)
        if version != __version__ and self._warn:
            self._warn(f"the daemon is version {version}, and this client is {__version__}. {_RESTART}")
            self._warn = None
        return metadata

    def _raise_unless_lost(self, error: Any, failures: int, request: Message) -> None:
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

    def _revive_daemon(self) -> None:
        from penny.client.launcher import ensure_running

        if self._autostart:
            ensure_running(self.paths)

    def _unreachable(self, request_id: str) -> PennyError:
        later = f" If request {request_id} had started, `penny replay` will show it." if request_id else ""
        fix = "Start it with `penny daemon start`." if self.is_own_daemon else "Check PENNY_SOCKET."
        return PennyError(Reason.DAEMON_UNREACHABLE, f"no daemon answers at {self.socket}. {fix}{later}")


def _refusal(details: bytes) -> PennyError:
    from google.rpc import error_details_pb2, status_pb2

    status, info = status_pb2.Status.FromString(details), error_details_pb2.ErrorInfo()
    for detail in status.details:
        detail.Unpack(info)
    error = PennyError(Reason.__members__.get(info.reason, Reason.INTERNAL), status.message)
    error.details.update(info.metadata)
    return error
