"""A Chat Completions server that costs as little as possible. It prints its port, then serves.

The latest message sets the reply: `chunks=500` is how many deltas, and `pace=0.02` the seconds between them. Paced
deltas hold the time at which they were sent. It prints the time at which a client abandons one, unless given
`--quiet`. `--tls FILE` names a key and certificate. After `--answer FILE`, `width=4` gets that file's text, in
deltas of that many characters.
"""

import asyncio
import json
import re
import ssl
import sys
import time
from pathlib import Path

import uvloop

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_WORDS = "the quick answer depends on which file was read and how many rows it held before".split()


def _framed(data: object) -> bytes:
    event = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(event), event)


def _chunk(choices: list[object], **more: object) -> bytes:
    return _framed(
        {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": choices} | more
    )


def _delta(text: str) -> bytes:
    return _chunk([{"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": None}])


_DELTAS = [_delta(f"{word} ") for word in _WORDS]
_END = (
    _chunk([{"index": 0, "delta": {}, "finish_reason": "stop"}])
    + _chunk([], usage={"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20})
    + _framed("[DONE]")
    + b"0\r\n\r\n"
)


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport
    received = b""
    pacer: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, found, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: *(\d+)", head, re.I)
        if not (found and length and len(body) >= int(length[1])):
            return
        self.received = b""
        wishes = dict(re.findall(r"(chunks|pace|width)=([\d.]+)", str(json.loads(body)["messages"][-1]["content"])))
        count = int(wishes.get("chunks", 10))
        self.transport.write(_HEAD)
        if "pace" in wishes:
            self.pacer = asyncio.create_task(self._pace(count, float(wishes["pace"])))
            return
        if "width" in wishes:
            text, width = Path(sys.argv[-1]).read_text(), int(wishes["width"])
            deltas = (_delta(text[start : start + width]) for start in range(0, len(text), width))
        else:
            deltas = (_DELTAS[number % len(_DELTAS)] for number in range(count))
        for delta in deltas:
            self.transport.write(delta)
        self.transport.write(_END)

    def connection_lost(self, error: Exception | None) -> None:
        if self.pacer and self.pacer.cancel() and "--quiet" not in sys.argv:
            print(time.monotonic(), flush=True)  # When a stream was abandoned.

    async def _pace(self, count: int, pause_s: float) -> None:
        began = time.monotonic()
        for number in range(1, count + 1):
            self.transport.write(_delta(f"{time.monotonic():.6f} "))
            await asyncio.sleep(began + number * pause_s - time.monotonic())
        self.transport.write(_END)


async def _serve() -> None:
    tls = None
    if "--tls" in sys.argv:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(sys.argv[-1])
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0, backlog=1024, ssl=tls)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve())
