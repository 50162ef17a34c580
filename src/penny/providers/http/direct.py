"""An HTTP/1.1 connection with no proxy, parsed by httptools.

httpcore's own parses in Python and hands over each HTTP chunk alone, which costs more than all else that Penny does
with a delta. This one hands over whatever a read brought.
"""

import re
import ssl
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path

import httpcore
import httptools

from penny.providers.http.network import Network, Stream

_READ_BYTES = 2**16
# Of headers, trailers and the like in a row. httptools would keep any amount.
_MAX_FRAMING_BYTES = 100 * 1024
_HEADER_NAME = re.compile(rb"[-!#$%&'*+.^_`|~0-9a-zA-Z]+")
_LINE_BREAK = re.compile(rb"[\0\n-\r]")


class DirectConnection(httpcore.AsyncConnectionInterface):
    def __init__(self, stream: Stream, tls: ssl.SSLContext | None, unix_socket: Path | None) -> None:
        self._stream, self._tls, self._unix_socket = stream, tls, unix_socket
        self._reader: _ResponseReader | None = None

    async def handle_async_request(self, request: httpcore.Request) -> httpcore.Response:
        head = _head(request)
        if self._reader is None:
            await self._connect(request.url.origin, request.extensions.get("timeout", {}).get("connect"))
        self._reader = _ResponseReader(self._stream)
        assert isinstance(request.stream, AsyncIterable)
        await self._stream.write(b"".join([head, *[part async for part in request.stream]]))
        return await self._reader.response()

    def is_available(self) -> bool:
        return self._reader is not None and self._reader.is_complete and self._reader.keeps_alive

    def has_expired(self) -> bool:
        return bool(self._stream.get_extra_info("is_readable"))

    async def _connect(self, origin: httpcore.Origin, timeout: float | None) -> None:
        network, host = Network(self._stream), origin.host.decode()
        if self._unix_socket:
            await network.connect_unix_socket(str(self._unix_socket), timeout)
        else:
            await network.connect_tcp(host, origin.port, timeout)
        if self._tls:
            await self._stream.start_tls(self._tls, host, timeout)


def _head(request: httpcore.Request) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (request.method, request.url.target)]
    for name, value in request.headers:
        if not _HEADER_NAME.fullmatch(name) or _LINE_BREAK.search(value):
            raise httpcore.LocalProtocolError("a header has a character that HTTP does not allow")
        lines.append(b"%b: %b" % (name, value))
    return b"\r\n".join([*lines, b"", b""])


class _ResponseReader:
    """Reads one response. The parser calls the `on_` methods."""

    def __init__(self, stream: Stream) -> None:
        self.is_complete = False
        self.keeps_alive = False
        self._stream = stream
        self._parser = httptools.HttpResponseParser(self)
        # What httpcore accepts too. These endanger only a program that passes messages on.
        self._parser.set_dangerous_leniencies(
            lenient_chunked_length=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._status = 0
        self._reason = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self._framing_bytes = 0
        self._fault: str | None = None

    async def response(self) -> httpcore.Response:
        while not self._status:
            await self._read()
        extensions = {"reason_phrase": self._reason}
        return httpcore.Response(self._status, headers=self._headers, content=self._content(), extensions=extensions)

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise httpcore.RemoteProtocolError  # Stops the parser short of a response that nobody asked for.
        self._reason, self._headers = b"", []

    def on_status(self, reason: bytes) -> None:
        self._reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:  # Later ones are trailers.
            self._headers.append((name, value.strip()))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # Lower ones come before the real response.
            self._status, self.keeps_alive = status, self._parser.should_keep_alive()

    def on_body(self, data: bytes) -> None:
        self._body.append(data)

    def on_message_complete(self) -> None:
        self.is_complete = bool(self._status)

    async def _content(self) -> AsyncIterator[bytes]:
        while self._body or not self.is_complete:
            if self._body:
                data = b"".join(self._body)
                self._body.clear()
                yield data
            else:
                await self._read()

    async def _read(self) -> None:
        """A fault is raised by the next call, so that what came before it is not lost."""
        if self._fault:
            raise httpcore.RemoteProtocolError(self._fault)
        data = await self._stream.read(_READ_BYTES)
        if not data:
            self._on_close()
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fault, self.keeps_alive = f"the response is not valid HTTP ({error})", False
        self._framing_bytes = 0 if self._body else self._framing_bytes + len(data)
        if self._framing_bytes > _MAX_FRAMING_BYTES:
            self._fault = "the response's headers are too large"

    def _on_close(self) -> None:
        if not self._status:
            self._fault = "the server closed it without a response"
        elif any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self._headers):
            self._fault = "the server closed it in the middle of the response"
        else:
            self.is_complete = True
