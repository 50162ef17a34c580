"""Keeps connections to providers warm.

Each connection has an httpx transport to itself, because httpcore's shared pool is quadratic in its size and can
close a connection that it has just handed out. Transports never follow redirects.
"""

import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpx
from socksio import SOCKSError

from penny.config.presets import is_loopback
from penny.providers.http.network import Network

# Long enough for a person to read an answer and follow up; short of when routers forget a connection.
KEEP_ALIVE_S = 180
MAX_IDLE_PER_ORIGIN = 64


class _Idle(NamedTuple):
    transport: httpx.AsyncHTTPTransport
    # By the wall clock. httpcore also keeps an age, but by a clock that stands still while the machine sleeps.
    since_s: float


class Connections:
    def __init__(self) -> None:
        self._idle: dict[object, list[_Idle]] = defaultdict(list)

    @asynccontextmanager
    async def send(self, request: httpx.Request, unix_socket: Path | None = None) -> AsyncIterator[httpx.Response]:
        """Leaving before the body has ended closes the connection."""
        idle = self._idle[unix_socket or (request.url.scheme, request.url.netloc)]
        while idle and time.time() - idle[-1].since_s > KEEP_ALIVE_S:
            await idle.pop().transport.aclose()
        transport = idle.pop().transport if idle else self._transport(request.url, unix_socket)
        is_reusable = False
        try:
            try:
                response = await transport.handle_async_request(request)
            except SOCKSError as error:
                raise httpx.ProxyError("the proxy does not speak SOCKS5") from error
            try:
                yield response
            finally:
                await response.aclose()
            # The embedded model's server comes and goes, and connecting to it costs nothing.
            is_reusable = unix_socket is None and len(idle) < MAX_IDLE_PER_ORIGIN
        finally:
            if is_reusable:
                idle.append(_Idle(transport, time.time()))
            else:
                await transport.aclose()

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                await idle.pop().transport.aclose()

    def _transport(self, url: httpx.URL, unix_socket: Path | None) -> httpx.AsyncHTTPTransport:
        transport = httpx.AsyncHTTPTransport(
            verify=self._trusted if url.scheme == "https" else self._trusting_nobody,
            proxy=_proxy_for(url),
            uds=str(unix_socket) if unix_socket else None,
            limits=httpx.Limits(max_connections=1, keepalive_expiry=KEEP_ALIVE_S),
        )
        transport._pool._network_backend = Network()  # httpcore takes this option, but httpx does not pass it on.
        return transport

    @cached_property
    def _trusted(self) -> ssl.SSLContext:
        """Honours SSL_CERT_FILE and SSL_CERT_DIR."""
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            raise httpx.ConnectError(f"the CERTIFICATE file cannot be read ({error.strerror})") from error

    @cached_property
    def _trusting_nobody(self) -> ssl.SSLContext:
        """httpx wants a context even for plain HTTP, and loading certificates takes tens of milliseconds."""
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    if is_loopback(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    try:
        return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
    except (ValueError, httpx.InvalidURL):  # Its words would quote the address, and so any password in it.
        raise httpx.ProxyError("the proxy's address is not http://, https:// or socks5://") from None
