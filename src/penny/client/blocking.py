"""The blocking client. It runs the coroutines of `calls` to their end, since nothing here suspends them."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, MutableSequence
from typing import Any, Self

import grpc
from google.protobuf.message import Message

from penny.client.calls import CHANNEL_OPTIONS, BaseEventStream, BaseListing, Caller, Item, OpenStream, Response
from penny.client.methods import Methods
from penny.v1 import assistant_pb2 as pb


class EventStream(BaseEventStream):
    def __iter__(self) -> Iterator[pb.Event]:
        return _iterate(self._events())


class Listing(BaseListing[Response, Item]):
    def __iter__(self) -> Iterator[Item]:
        return _iterate(self._items())

    def pages(self, limit: int = 0) -> Iterator[Response]:
        """The responses themselves. A `limit` ends a paged list after that many items."""
        return _iterate(self._pages(limit))

    def first_page(self) -> Response:
        return _finish(self._first_page())


class Client(Caller, Methods):
    """Connects on first use, and starts the daemon if there is none. Refusals raise PennyError."""

    _event_stream = EventStream
    _listing = Listing

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    def call(self, request: Message, response: type[Response]) -> Response:
        """Make the unary RPC that takes this request: `call(GetStatusRequest(), Status)`."""
        return _finish(self._call(request, response))

    def pages(self, request: Message, response: type[Response]) -> Iterator[Response]:
        """Call a paged RPC until its last page."""
        return _iterate(self._pages(request, response))

    def stream(self, request: Message, response: type[Response]) -> Iterator[Response]:
        """Make a streaming RPC other than Submit and Replay. It is not resumed once it has begun."""
        return _iterate(self._stream(request, response))

    def _report(
        self, request: Message, response: type[Response], rows: Callable[[Response], MutableSequence[Any]]
    ) -> Response:
        return _finish(self._merged(request, response, rows))

    def _new_channel(self, address: str) -> grpc.Channel:
        return grpc.insecure_channel(address, CHANNEL_OPTIONS)

    async def _send(self, method: Any, request: Message) -> tuple[Any, Any]:
        answer, call = method.with_call(request, metadata=self._metadata)
        return answer, call.trailing_metadata()

    def _open(self, method: Any, request: Message) -> OpenStream:
        return _BlockingStream(method(request, metadata=self._metadata))

    async def _wait_for(self, slow: Callable[[], None]) -> None:
        slow()


class _BlockingStream:
    """gRPC's blocking stream, in the shape of its asyncio one."""

    def __init__(self, call: Any) -> None:
        self._call = call

    async def initial_metadata(self) -> Any:
        return self._call.initial_metadata()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if (message := next(self._call, None)) is None:
            raise StopAsyncIteration
        return message

    def cancel(self) -> None:
        self._call.cancel()


def _finish(work: Awaitable[Item]) -> Item:
    try:
        next(work.__await__())
    except StopIteration as done:
        result: Item = done.value
        return result
    raise AssertionError("a blocking call was suspended")


def _iterate(items: AsyncGenerator[Item]) -> Iterator[Item]:
    try:
        while True:
            yield _finish(anext(items))
    except StopAsyncIteration:
        return
    finally:
        _finish(items.aclose())
