"""Sockets for providers, as an httpcore backend.

httpcore's own goes through AnyIO, which sets up a cancel scope and changes the poll set for every read, and so costs
several times what decoding a delta does. The runner keeps all deadlines but the one on connecting.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

import aiohappyeyeballs
import httpcore

# How long an address is tried alone before the next joins the race, as RFC 8305 advises.
_HEAD_START_S = 0.25
_MAX_UNREAD_BYTES = 2**17


class Stream(asyncio.Protocol, httpcore.AsyncNetworkStream):
    def __init__(self) -> None:
        self._transport: asyncio.Transport | None = None
        self._unread = bytearray()
        self._is_paused = False
        self._has_ended = False
        self._error: Exception | None = None
        self._changed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > _MAX_UNREAD_BYTES and not self._is_paused:
            self._is_paused = True
            self._connected.pause_reading()
        self._changed.set()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        if not self._has_ended:
            self._has_ended, self._error = True, error
            self._changed.set()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while not (self._unread or self._has_ended):
            if self._is_paused:
                self._is_paused = False
                self._connected.resume_reading()
            else:
                self._changed.clear()
                await self._changed.wait()
        if self._error and not self._unread:
            raise httpcore.ReadError(str(self._error)) from self._error
        data = bytes(self._unread[:max_bytes])
        del self._unread[:max_bytes]
        if self._unread:
            await asyncio.sleep(0)  # The next read will not wait, and a flood must not starve the rest.
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """Never waits, since a request is whole in memory already. The next read tells of a failure."""
        if not self._connected.is_closing():
            self._connected.write(buffer)

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> "Stream":
        if self.get_extra_info("is_readable"):  # Bytes from before the handshake must not pass for the server's.
            raise httpcore.ConnectError("it closed or spoke before the TLS handshake")
        async with _connecting(timeout) as loop:
            self._transport = await loop.start_tls(self._connected, self, ssl_context, server_hostname=server_hostname)
        return self

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":  # Asked of an idle connection, to learn whether the server has given it up.
            return bool(self._unread) or self._has_ended or self._connected.is_closing()
        return self._connected.get_extra_info(info)

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    async def aclose(self) -> None:
        self.close()

    @property
    def _connected(self) -> asyncio.Transport:
        assert self._transport is not None
        return self._transport


class Network(httpcore.AsyncNetworkBackend):
    """Connects one stream. Its owner closes that, as httpcore does not when a SOCKS handshake fails."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, local_address: Any = None, socket_options: Any = None
    ) -> Stream:
        async with _connecting(timeout) as loop:
            addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            # uvloop's create_connection has no happy_eyeballs_delay.
            winner = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_HEAD_START_S)
            winner.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            await loop.create_connection(lambda: self._stream, sock=winner)
        return self._stream

    async def connect_unix_socket(self, path: str, timeout: float | None = None, socket_options: Any = None) -> Stream:
        async with _connecting(timeout) as loop:
            await loop.create_unix_connection(lambda: self._stream, path)
        return self._stream


@asynccontextmanager
async def _connecting(timeout: float | None) -> AsyncIterator[asyncio.AbstractEventLoop]:
    try:
        async with asyncio.timeout(timeout):
            yield asyncio.get_running_loop()
    except TimeoutError as error:
        raise httpcore.ConnectTimeout("it timed out") from error
    except OSError as error:
        raise httpcore.ConnectError(str(error)) from error
