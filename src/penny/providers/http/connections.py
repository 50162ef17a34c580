"""Sends httpx's requests to providers, and keeps the connections warm. Redirects are never followed.

httpcore's pool only makes connections here. As a pool it is quadratic in its size, and can close a connection that it
has just handed out.
"""

import re
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cached_property
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpcore
import httpx
from socksio import SOCKSError

from penny.config.presets import is_loopback
from penny.providers.http.direct import DirectConnection
from penny.providers.http.network import Network, Stream

# Long enough for a person to read an answer and follow up; short of when routers forget a connection.
KEEP_ALIVE_S = 180
MAX_IDLE_PER_ORIGIN = 64


class _Connection(NamedTuple):
    http: httpcore.AsyncConnectionInterface
    stream: Stream
    # By the wall clock, since the monotonic one stands still while the machine sleeps.
    idle_since_s: float = 0


class _Response(httpx.Response):
    """Yields the body as it was read, without the wrappers that httpx puts round every piece."""

    def __init__(self, received: httpcore.Response) -> None:
        super().__init__(
            received.status, headers=received.headers, stream=httpx.AsyncByteStream(), extensions=received.extensions
        )
        self._received = received

    async def aiter_raw(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        assert isinstance(self._received.stream, AsyncIterable)
        with _as_httpx_errors():
            async for data in self._received.stream:
                yield data


class Connections:
    def __init__(self) -> None:
        self._idle: dict[object, list[_Connection]] = defaultdict(list)
        # By origin and model, the optional fields that a server has taken a request only without.
        self.rejected_fields: dict[tuple[str, str], frozenset[str]] = {}

    @asynccontextmanager
    async def send(self, request: httpx.Request, unix_socket: Path | None = None) -> AsyncIterator[httpx.Response]:
        """Leaving before the body has ended closes the connection."""
        url = request.url
        outgoing = httpcore.Request(
            request.method,
            _core_url(url),
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        idle = self._idle[unix_socket or (url.scheme, url.netloc)]
        http, stream, _ = _take_fresh(idle) or self._connection(url, unix_socket)
        is_reusable = False
        try:
            with _as_httpx_errors():
                received = await http.handle_async_request(outgoing)
            yield _Response(received)
            await received.aclose()
            # The embedded model's server comes and goes, and connecting to it costs nothing.
            is_reusable = http.is_available() and unix_socket is None and len(idle) < MAX_IDLE_PER_ORIGIN
        finally:
            if is_reusable:
                idle.append(_Connection(http, stream, time.time()))
            else:
                stream.close()

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().stream.close()

    def _connection(self, url: httpx.URL, unix_socket: Path | None) -> _Connection:
        """It connects with its first request."""
        stream, tls = Stream(), self._trusted if url.scheme == "https" else None
        if unix_socket or not (proxy := proxy_for(url)):
            return _Connection(DirectConnection(stream, tls, unix_socket), stream)
        pool = httpcore.AsyncConnectionPool(
            tls, httpcore.Proxy(_core_url(proxy.url), proxy.raw_auth), network_backend=Network(stream)
        )
        return _Connection(pool.create_connection(_core_url(url).origin), stream)

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        """Honours SSL_CERT_FILE and SSL_CERT_DIR."""
        try:
            context = httpx.create_ssl_context()
        except OSError as error:
            raise httpx.ConnectError(f"the CERTIFICATE file cannot be read ({error.strerror})") from error
        context.set_alpn_protocols(["http/1.1"])
        return context


def _take_fresh(idle: list[_Connection]) -> _Connection | None:
    while idle:
        connection = idle.pop()
        if time.time() - connection.idle_since_s <= KEEP_ALIVE_S and not connection.http.has_expired():
            return connection
        connection.stream.close()
    return None


def _core_url(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except SOCKSError as error:
        raise httpx.ProxyError("the proxy does not speak SOCKS5") from error
    except httpcore.ProxyError as error:
        raise httpx.ProxyError(str(error)) from error
    except httpcore.ProtocolError as error:
        raise httpx.ProtocolError(str(error)) from error
    except (httpcore.NetworkError, httpcore.TimeoutException) as error:
        raise httpx.NetworkError(str(error)) from error


def _is_in_ranges(host: str, no_proxy: str) -> bool:
    """As in curl, only a host that is written as an address can be in a range. A name is not looked up."""
    for entry in re.split(r"[,\s]+", no_proxy):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return True
    return False


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    if is_loopback(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    proxies = getproxies()
    if _is_in_ranges(url.host, proxies.get("no", "")):
        return None
    proxy = proxies.get(url.scheme) or proxies.get("all")
    try:
        return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
    except (ValueError, httpx.InvalidURL):  # Its words would quote the address, and so any password in it.
        raise httpx.ProxyError("the proxy's address is not http://, https:// or socks5://") from None
