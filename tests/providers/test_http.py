"""HTTP's framing, proxies and addresses, against servers of raw bytes on loopback, under the daemon's event loop."""

import asyncio
import socket
import ssl
from contextlib import aclosing, asynccontextmanager, suppress

import httpx
import pytest
import trustme
import uvloop

from penny.providers.http.connections import Connections, proxy_for
from penny.providers.http.network import Stream

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"


@asynccontextmanager
async def serving(handle, tls=None):
    """Yields the port, and a list that grows with each connection."""
    accepted = []

    async def accept(reader, writer):
        accepted.append(writer)
        with suppress(OSError, RuntimeError, asyncio.IncompleteReadError):
            await handle(reader, writer)
        writer.close()

    server = await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1], accepted
    finally:
        server.close()


def replying(reply, times=2):
    async def handle(reader, writer):
        for _ in range(times):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(reply)

    return handle


async def get(connections, url, into=None, **options):
    body = bytearray() if into is None else into
    async with connections.send(httpx.Request("GET", url, **options)) as response:
        async for data in response.aiter_raw():
            body += data
    return body


def ask(handle, times=1, host="127.0.0.1", **options):
    """The bodies, and how many connections they took."""

    async def scenario():
        async with serving(handle) as (port, accepted), aclosing(Connections()) as connections:
            return [await get(connections, f"http://{host}:{port}", **options) for _ in range(times)], len(accepted)

    return uvloop.run(scenario())


@pytest.mark.parametrize(
    ("reply", "connections"),
    [
        (HELLO, 1),
        (CHUNKED + b"2;a=b\r\nhe\r\n3 \r\nllo\r\n0\r\nTrailer: x\r\n\r\n", 1),
        (b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + HELLO, 1),
        (HELLO.replace(b"\r\n", b"\n"), 1),
        (OK + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n", 1),
        (HELLO.replace(OK, OK + b"Connection: close\r\n"), 2),
        (HELLO.replace(b"1.1", b"1.0"), 2),
        (HELLO + HELLO, 2),
        (HELLO + b"junk", 2),
    ],
)
def test_a_connection_is_reused_only_after_a_clean_response(reply, connections):
    bodies, used = ask(replying(reply), times=2)
    assert bodies == [b"hello", b"hello"]
    assert used == connections


def test_a_body_with_no_length_ends_at_the_close():
    bodies, _ = ask(replying(OK + b"\r\nhello", times=1), times=2)
    assert bodies == [b"hello", b"hello"]


@pytest.mark.parametrize(
    ("reply", "kept", "words"),
    [
        (b"", b"", "without a response"),
        (b"SSH-2.0\r\n", b"", "not valid HTTP"),
        (b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", b"", "not valid HTTP"),
        (OK + b"Long: " + b"x" * 2**18, b"", "too large"),
        (HELLO[:-2], b"hel", "in the middle"),
        (CHUNKED + b"2\r\nhe\r\n", b"he", "in the middle"),
        (CHUNKED + b"2\r\nhe\r\nzz\r\n", b"he", "not valid HTTP"),
        (CHUNKED + b"2\r\nhe\r\n0\r\nLong: " + b"x" * 2**18, b"he", "too large"),
    ],
    ids=range(8),
)
def test_a_broken_response_fails_after_what_was_sound(reply, kept, words):
    body = bytearray()
    with pytest.raises(httpx.TransportError, match=words):
        ask(replying(reply, times=1), into=body)
    assert body == kept


@pytest.mark.parametrize("headers", [{"key": "secret\r\nother: x"}, {"a: b": "secret"}])
def test_a_header_cannot_become_two(headers):
    with pytest.raises(httpx.TransportError, match="does not allow") as raised:
        ask(replying(HELLO), headers=headers)
    assert "secret" not in str(raised.value)


def test_a_stream_that_is_not_read_stops_reading_and_loses_nothing():
    sent = bytes(range(256)) * 2**14

    async def flood(reader, writer):
        writer.write(sent)
        await writer.drain()

    async def scenario():
        async with serving(flood) as (port, _):
            transport, stream = await asyncio.get_running_loop().create_connection(Stream, "127.0.0.1", port)
            while transport.is_reading():
                await asyncio.sleep(0)
            received = await stream.read(len(sent))
            assert len(received) < 2**20
            while data := await stream.read(2**16):
                received += data
            assert received == sent

    uvloop.run(scenario())


def test_an_address_that_hangs_loses_the_race(monkeypatch):
    connect = uvloop.Loop.sock_connect

    async def resolve(loop, host, port, **options):
        ports = (0, port) if host == "localhost" else (port,)
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", each)) for each in ports]

    async def hang_on_the_first(loop, sock, address):
        await (connect(loop, sock, address) if address[1] else asyncio.Event().wait())

    monkeypatch.setattr(uvloop.Loop, "getaddrinfo", resolve)
    monkeypatch.setattr(uvloop.Loop, "sock_connect", hang_on_the_first)
    bodies, _ = ask(replying(HELLO), host="localhost")
    assert bodies == [b"hello"]


@pytest.fixture
def tls(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("models.invalid", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", "")
    return context


async def http_handshake(reader, writer):
    head = await reader.readuntil(b"\r\n\r\n")
    writer.write(OK + b"\r\n")
    return head


async def socks_handshake(reader, writer):
    heard = b""
    for reply in (b"\5\2", b"\1\0", b"\5\0\0\1" + bytes(6)):
        heard += await reader.read(1024)
        writer.write(reply)
    return heard


async def relay(reader, writer):
    while data := await reader.read(2**16):
        writer.write(data)


@pytest.mark.parametrize(
    ("scheme", "handshake", "login"),
    [("http", http_handshake, b"bWU6cHc="), ("https", http_handshake, b"bWU6cHc="), ("socks5", socks_handshake, b"pw")],
)
def test_a_tunnel_through_a_proxy_carries_tls_and_stays_warm(scheme, handshake, login, tls, monkeypatch):
    heard = []

    async def scenario():
        async def tunnel(reader, writer):
            heard.append(await handshake(reader, writer))
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", far_port)
            await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

        async with (
            serving(replying(HELLO), tls) as (far_port, _),
            serving(tunnel, tls if scheme == "https" else None) as (port, _),
            aclosing(Connections()) as connections,
        ):
            monkeypatch.setenv("https_proxy", f"{scheme}://me:pw@127.0.0.1:{port}")
            return [await get(connections, "https://models.invalid") for _ in range(2)]

    assert uvloop.run(scenario()) == [b"hello", b"hello"]
    assert len(heard) == 1
    assert b"models.invalid" in heard[0]
    assert login in heard[0]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxy_that_refuses_is_blamed_and_hung_up_on(scheme, tls, monkeypatch):
    async def scenario():
        hung_up = asyncio.Event()

        async def refuse(reader, writer):
            await reader.read(1024)
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            await reader.read()
            hung_up.set()

        async with serving(refuse) as (port, _):
            monkeypatch.setenv("https_proxy", f"{scheme}://127.0.0.1:{port}")
            with pytest.raises(httpx.ProxyError):
                await get(Connections(), "https://models.invalid")
            await hung_up.wait()

    uvloop.run(scenario())


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("192.0.2.0/24", "192.0.2.7:8080", True),
        ("example.invalid, junk/99 192.0.2.9/24", "192.0.2.7", True),
        ("192.0.2.0/25", "192.0.2.200", False),
        ("192.0.2.0/24", "192.0.2.7.example.invalid", False),
        ("2001:db8::/32", "[2001:db8::1]:8080", True),
        ("2001:db8::1", "[2001:db8::1]", True),
        ("2001:db8::/32", "192.0.2.7", False),
    ],
)
def test_no_proxy_takes_ranges_of_addresses(monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert (proxy_for(httpx.URL(f"http://{host}")) is None) == is_direct
