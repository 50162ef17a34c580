"""The blocking client."""

from collections.abc import Iterator
from itertools import count
from typing import Any, Self, TypeVar, Unpack

import grpc
from google.protobuf.message import Message

from penny.client.base import CHANNEL_OPTIONS, Cursor, Endpoint, TurnOptions, method_path, submit_request
from penny.v1 import assistant_pb2 as pb

_Response = TypeVar("_Response", bound=Message)


class Client(Endpoint):
    """Connects on first use, and starts the daemon if there is none. Refusals raise PennyError."""

    _channel: grpc.Channel | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    def submit(self, **options: Unpack[TurnOptions]) -> "EventStream":
        """The request is sent when the stream is first read."""
        return EventStream(self, submit_request(options))

    def replay(self, request_id: str, after_seq: int = 0) -> "EventStream":
        return EventStream(self, pb.ReplayRequest(request_id=request_id, after_seq=after_seq))

    def stop(self, request_id: str) -> pb.Execution:
        return self.call(pb.StopRequest(request_id=request_id), pb.Execution)

    def call(self, request: Message, response: type[_Response]) -> _Response:
        """Make the unary RPC that takes this request: `call(GetBudgetRequest(), Budget)`."""
        for failures in count(1):
            method: Any = self._connect().unary_unary(method_path(request), _serialize, response.FromString)
            try:
                result, call = method.with_call(request, metadata=self._metadata)
                break
            except grpc.RpcError as error:
                self._recover(error, failures, request)
        self._read_metadata(call.trailing_metadata())
        answer: _Response = result
        return answer

    def pages(self, request: Any, response: type[_Response]) -> Iterator[_Response]:
        """Call a paged RPC until its last page."""
        while True:
            page: Any = self.call(request, response)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def stream(self, request: Message, response: type[_Response]) -> Iterator[_Response]:
        """Make a streaming RPC other than Submit and Replay. It is not resumed once it has begun."""
        has_begun = False
        for failures in count(1):
            call = self._open(request, response)
            try:
                for message in call:
                    has_begun = True
                    yield message
                return
            except grpc.RpcError as error:
                self._raise_unless_lost(error, failures, request)
                if has_begun:
                    raise self._unreachable("") from None
                self._reconnect()
            finally:
                call.cancel()

    def _open(self, request: Message, response: type[Message]) -> Any:
        method: Any = self._connect().unary_stream(method_path(request), _serialize, response.FromString)
        return method(request, metadata=self._metadata)

    def _connect(self) -> grpc.Channel:
        if self._channel is None:
            self._channel = grpc.insecure_channel(self._address(), CHANNEL_OPTIONS)
        return self._channel

    def _recover(self, error: grpc.RpcError, failures: int, request: Message) -> None:
        self._raise_unless_lost(error, failures, request)
        self._reconnect()

    def _reconnect(self) -> None:
        self._channel = None  # Not closed: another thread may still be reading from it.
        self._revive_daemon()


class EventStream(Cursor):
    """An execution's events, each exactly once, across lost connections. Leaving it does not stop the turn."""

    def __init__(self, client: Client, request: pb.SubmitRequest | pb.ReplayRequest) -> None:
        super().__init__(request)
        self._client = client

    def __iter__(self) -> Iterator[pb.Event]:
        while self.outcome is None:
            request = self._next_request()
            call = self._client._open(request, pb.Event)
            try:
                self._note_metadata(self._client._read_metadata(call.initial_metadata()))
                for event in call:
                    self._advance(event)
                    yield event
                self._check_ended()
                return
            except grpc.RpcError as error:
                self._failures += 1
                if self.outcome is None:
                    self._client._recover(error, self._failures, request)
            finally:
                call.cancel()


def _serialize(message: Message) -> bytes:
    return message.SerializeToString()
