"""Fifty streams for ten minutes. Memory, descriptors and the write-ahead log should level off."""

import asyncio
import itertools
import time
from pathlib import Path

from penny.client.aio import AsyncClient
from penny.v1 import assistant_pb2 as pb
from scripts.benchmark.harness import heading, memory_mib, penny_home, row, serve_module
from tests.support.home import Home

STREAMS, MINUTES = 50, 10


async def _soak(home: Home) -> None:
    turns, ends_at = 0, time.monotonic() + MINUTES * 60

    async def stream(client: AsyncClient, number: int) -> None:
        """Conversations of thirty turns. One turn in ten is stopped, and one is left."""
        nonlocal turns
        for count in itertools.takewhile(lambda _: time.monotonic() < ends_at, itertools.count()):
            conversation = f"{number}-{count // 30}" if count % 10 != 5 else None
            events = client.submit(text="chunks=100 pace=0.02", conversation=conversation)
            async for event in events:
                if event.seq == 20 and count % 10 == 0:
                    await client.stop(events.request_id)
                if event.seq == 20 and count % 10 == 5:
                    break
            assert events.outcome is None or events.outcome.state in (pb.COMPLETED, pb.STOPPED)
            turns += 1

    async with AsyncClient(home.paths.socket) as client:
        streams = asyncio.gather(*(stream(client, number) for number in range(STREAMS)))
        heading("Minute", "Turns", "Memory MiB", "Descriptors", "WAL MiB")
        for minute in range(1, MINUTES + 1):
            await asyncio.sleep(ends_at - (MINUTES - minute) * 60 - time.monotonic())
            descriptors = len(list(Path(f"/proc/{home.daemon.pid}/fd").iterdir()))
            log_mib = (home.path / "penny.db-wal").stat().st_size / 2**20
            row(minute, f"{turns:,}", memory_mib(home.daemon.pid), descriptors, log_mib)
        await streams


def run() -> None:
    with serve_module("mock", "--quiet") as mock, penny_home(mock.url, max_context_chars=8000) as home:
        asyncio.run(_soak(home))
