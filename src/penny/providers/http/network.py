"""httpcore's sockets, on asyncio's own streams.

Its default goes through AnyIO, which sets up a cancel scope and changes the poll set for every read, and so costs
several times what decoding a delta does. The runner keeps all deadlines but the one on connecting.
"""

import asyncio
import socket
import ssl
from collections.abc import Awaitable
from typing import Any, TypeVar

import httpcore

# How long an address gets before the next is tried, as when IPv6 is broken.
_ADDRESS_TIMEOUT_S = 3

_T = TypeVar("_T")


class Network(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, local_address: Any = None, socket_options: Any = None
    ) -> "_Stream":
        stream = _Stream(*await _connecting(_open_tcp(host, port), timeout))
        stream.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return stream

    async def connect_unix_socket(
        self, path: str, timeout: float | None = None, socket_options: Any = None
    ) -> "_Stream":
        return _Stream(*await _connecting(asyncio.open_unix_connection(path), timeout))


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            data = await self._reader.read(max_bytes)
        except OSError as error:
            raise httpcore.ReadError(str(error)) from error
        if len(data) == max_bytes:
            await asyncio.sleep(0)  # A read from a full buffer does not yield, and a flood must not starve the rest.
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if not buffer:
            return
        try:
            self._writer.write(buffer)
            await self._writer.drain()
        except (OSError, RuntimeError) as error:  # uvloop raises the second once the other end has closed.
            raise httpcore.WriteError(str(error)) from error

    async def aclose(self) -> None:
        self._writer.transport.abort()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> "_Stream":
        await _connecting(self._writer.start_tls(ssl_context, server_hostname=server_hostname), timeout)
        return self

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":  # Asked of an idle connection, to learn whether the server has closed it.
            has_unasked_bytes = bool(self._reader._buffer)  # type: ignore[attr-defined]
            return has_unasked_bytes or self._reader.at_eof() or self._writer.is_closing()
        return self._writer.get_extra_info(info)


async def _open_tcp(host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    *earlier, last = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    for *_, address in earlier:
        try:
            return await asyncio.wait_for(asyncio.open_connection(str(address[0]), port), _ADDRESS_TIMEOUT_S)
        except OSError:
            continue
    return await asyncio.open_connection(str(last[-1][0]), port)


async def _connecting(step: Awaitable[_T], timeout: float | None) -> _T:
    try:
        async with asyncio.timeout(timeout):
            return await step
    except TimeoutError as error:
        raise httpcore.ConnectTimeout("it timed out") from error
    except OSError as error:
        raise httpcore.ConnectError(str(error)) from error
