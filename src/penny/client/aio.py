"""The asyncio client. Its methods mean what they do on `penny.client.Client`."""

import asyncio
from collections.abc import AsyncIterator
from itertools import count
from typing import Any, Self, TypeVar, Unpack

import grpc
from google.protobuf.message import Message

from penny.client.base import CHANNEL_OPTIONS, Cursor, Endpoint, TurnOptions, method_path, submit_request
from penny.v1 import assistant_pb2 as pb

_Response = TypeVar("_Response", bound=Message)


class AsyncClient(Endpoint):
    _channel: grpc.aio.Channel | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()
            self._channel = None

    def submit(self, **options: Unpack[TurnOptions]) -> "AsyncEventStream":
        return AsyncEventStream(self, submit_request(options))

    def replay(self, request_id: str, after_seq: int = 0) -> "AsyncEventStream":
        return AsyncEventStream(self, pb.ReplayRequest(request_id=request_id, after_seq=after_seq))

    async def stop(self, request_id: str) -> pb.Execution:
        return await self.call(pb.StopRequest(request_id=request_id), pb.Execution)

    async def call(self, request: Message, response: type[_Response]) -> _Response:
        for failures in count(1):
            method: Any = self._connect().unary_unary(
                method_path(request), type(request).SerializeToString, response.FromString
            )
            call = method(request, metadata=self._metadata)
            try:
                answer: _Response = await call
                break
            except grpc.aio.AioRpcError as error:
                await self._recover(error, failures, request)
        self._read_metadata(await call.trailing_metadata())
        return answer

    async def pages(self, request: Any, response: type[_Response]) -> AsyncIterator[_Response]:
        while True:
            page: Any = await self.call(request, response)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _open(self, request: Message) -> Any:
        method: Any = self._connect().unary_stream(
            method_path(request), type(request).SerializeToString, pb.Event.FromString
        )
        return method(request, metadata=self._metadata)

    def _connect(self) -> grpc.aio.Channel:
        if self._channel is None:
            self._channel = grpc.aio.insecure_channel(self._address(), CHANNEL_OPTIONS)
        return self._channel

    async def _recover(self, error: grpc.aio.AioRpcError, failures: int, request: Message) -> None:
        self._raise_unless_lost(error, failures, request)
        await asyncio.to_thread(self._revive_daemon)
        self._channel = None  # Not closed: that would cancel the other tasks' calls before they can resume.


class AsyncEventStream(Cursor):
    def __init__(self, client: AsyncClient, request: pb.SubmitRequest | pb.ReplayRequest) -> None:
        super().__init__(request)
        self._client = client

    async def __aiter__(self) -> AsyncIterator[pb.Event]:
        while self.outcome is None:
            request = self._next_request()
            call = self._client._open(request)
            try:
                self._note_metadata(self._client._read_metadata(await call.initial_metadata()))
                async for event in call:
                    self._advance(event)
                    yield event
                self._check_ended()
                return
            except grpc.aio.AioRpcError as error:
                self._failures += 1
                if self.outcome is None:
                    await self._client._recover(error, self._failures, request)
            finally:
                call.cancel()
