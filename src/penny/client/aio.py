"""The asyncio client. Its methods mean what they do on `penny.client.Client`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

import grpc
from google.protobuf.message import Message

from penny.client.calls import CHANNEL_OPTIONS, BaseEventStream, BaseListing, Caller, Item, OpenStream, Response
from penny.client.methods import Methods
from penny.v1 import assistant_pb2 as pb


class AsyncEventStream(BaseEventStream):
    def __aiter__(self) -> AsyncIterator[pb.Event]:
        return self._events()


class AsyncListing(BaseListing[Response, Item]):
    def __aiter__(self) -> AsyncIterator[Item]:
        return self._items()

    def pages(self, limit: int = 0) -> AsyncIterator[Response]:
        return self._pages(limit)

    async def first_page(self) -> Response:
        return await self._first_page()


class AsyncClient(Caller, Methods):
    _event_stream = AsyncEventStream
    _listing = AsyncListing
    _report = Caller._merged

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()
            self._channel = None

    async def call(self, request: Message, response: type[Response]) -> Response:
        return await self._call(request, response)

    def pages(self, request: Message, response: type[Response]) -> AsyncIterator[Response]:
        return self._pages(request, response)

    def stream(self, request: Message, response: type[Response]) -> AsyncIterator[Response]:
        return self._stream(request, response)

    def _new_channel(self, address: str) -> grpc.aio.Channel:
        return grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)

    async def _send(self, method: Any, request: Message) -> tuple[Any, Any]:
        call = method(request, metadata=self._metadata)
        return await call, await call.trailing_metadata()

    def _open(self, method: Any, request: Message) -> OpenStream:
        call: OpenStream = method(request, metadata=self._metadata)
        return call

    async def _wait_for(self, slow: Callable[[], None]) -> None:
        await asyncio.to_thread(slow)
