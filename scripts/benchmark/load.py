"""Drives a server with turns, over HTTP or over Penny's RPC."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Callable

from penny.client.aio import AsyncClient
from penny.v1 import assistant_pb2 as pb
from scripts.benchmark.rivals import LITELLM_KEY

# Takes a prompt, and yields the answer as it comes.
Asker = Callable[[str], AsyncIterator[str]]

_CONTENT = re.compile(rb'"content": ?"([^"]+)"')


def over_rpc(client: AsyncClient, conversation: str = "") -> Asker:
    async def ask(text: str) -> AsyncIterator[str]:
        events = client.submit(text=text, conversation=conversation)
        async for event in events:
            if event.output.text:
                yield event.output.text
        assert events.outcome and events.outcome.state == pb.COMPLETED, events.outcome

    return ask


def over_http(port: int) -> Asker:
    """On bare keep-alive sockets, so that the client takes as little as it can from the server's CPU."""
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def ask(text: str) -> AsyncIterator[str]:
        while idle and idle[-1][0].at_eof():
            idle.pop()
        reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        body = json.dumps({"model": "mock", "stream": True, "messages": [{"role": "user", "content": text}]})
        writer.write(
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {LITELLM_KEY}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        assert b" 200 " in await reader.readline()
        rest = b""
        while not rest.endswith(b"\r\n0\r\n\r\n"):
            data = await reader.read(2**16)
            assert data, "the server hung up"
            events, _, rest = (rest + data).rpartition(b"\n\n")
            if pieces := _CONTENT.findall(events):
                yield b"".join(pieces).decode()
        idle.append((reader, writer))

    return ask


async def first_token_ms(ask: Asker) -> float:
    began = time.perf_counter()
    arrivals = [time.perf_counter() async for _ in ask("hi")]
    await asyncio.sleep(0.005)  # So that no server is still busy with the turn before.
    return (arrivals[0] - began) * 1000


async def turns_per_second(ask: Asker, streams: int, chunks: int, seconds: float) -> float:
    async def stream() -> int:
        turns = 0
        while time.perf_counter() < began + seconds:
            assert len("".join([text async for text in ask(f"chunks={chunks}")]).split()) == chunks
            turns += 1
        return turns

    began = time.perf_counter()
    return sum(await asyncio.gather(*(stream() for _ in range(streams)))) / (time.perf_counter() - began)


async def paced_delays_ms(ask: Asker, streams: int, chunks: int) -> list[float]:
    """Streams start over one second, and each gets 50 chunks a second."""

    async def stream(number: int) -> list[float]:
        await asyncio.sleep(number / streams)
        arrivals = [(time.monotonic(), text) async for text in ask(f"chunks={chunks} pace=0.02")]
        return [(now - float(sent)) * 1000 for now, text in arrivals for sent in text.split()]

    return [delay for delays in await asyncio.gather(*map(stream, range(streams))) for delay in delays]
