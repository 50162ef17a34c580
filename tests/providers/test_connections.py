"""Warm connections. In this process, since only here can a test move the wall clock alone, as a suspend does."""

import asyncio
import time

import httpx
import pytest

from penny.providers.http.connections import KEEP_ALIVE_S, Connections
from tests.support.provider import Gate, answer


@pytest.mark.parametrize(("asleep_s", "reused"), [(0, 3), (KEEP_ALIVE_S + 1, 0), (-3600, 3)])
def test_time_asleep_counts_as_idle(provider, monkeypatch, asleep_s, reused):
    async def ask(connections):
        async with connections.send(httpx.Request("GET", provider.url)) as response:
            await response.aread()

    async def three_at_once(connections):
        gate, count = Gate(), len(provider.calls) + 3
        provider.default = lambda call: answer(gate)
        asking = asyncio.gather(*(ask(connections) for _ in range(3)))
        await asyncio.to_thread(provider.wait_for_calls, count)
        gate.open()
        await asking
        return {call.connection for call in provider.calls[-3:]}

    async def ask_around_a_suspend():
        connections, real_time = Connections(), time.time
        before = await three_at_once(connections)
        monkeypatch.setattr(time, "time", lambda: real_time() + asleep_s)
        after = await three_at_once(connections)
        await connections.aclose()
        return before & after

    assert len(asyncio.run(ask_around_a_suspend())) == reused
