"""Today's daemon beside an older release's, with one client and one mock provider."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import uvloop

from penny.client.aio import AsyncClient
from scripts.benchmark import harness, load
from scripts.benchmark.harness import heading, row
from tests.support.home import Home
from tests.support.release import ReleaseHome

_ROUNDS = 6
_TURNS_A_ROUND = 50
_STREAMS = 50
_SECONDS = 2


async def _first_token_ms(client: AsyncClient, round_number: int, is_continued: bool) -> float:
    ask = load.over_rpc(client, f"round-{round_number}" if is_continued else "")
    return median([await load.first_token_ms(ask) for _ in range(_TURNS_A_ROUND + 1)][1:])


async def _rate(client: AsyncClient, _round_number: int, chunks: int, unit: int) -> float:
    return await load.turns_per_second(load.over_rpc(client), _STREAMS, chunks, _SECONDS) * unit


async def _compare(name: str, homes: list[Home], measure: Callable[[AsyncClient, int], Awaitable[float]]) -> None:
    """They take turns to go first. The first round only warms up."""
    samples: dict[Home, list[float]] = {home: [] for home in homes}
    for round_number in range(_ROUNDS + 1):
        for home in homes[:: -1 if round_number % 2 else 1]:
            async with AsyncClient(home.paths.socket) as client:
                samples[home].append(await measure(client, round_number))
            await asyncio.sleep(0.5)  # So that what it does afterwards, such as indexing, does not slow the other.
    today, old = (samples[home][1:] for home in homes)
    ratios = [ours / theirs for ours, theirs in zip(today, old, strict=True)]
    _row(name, median(today), median(old), f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


def _row(name: str, today: float, old: float, ratio: str) -> None:
    row(name, *(f"{value:.2f}" if value < 10 else value for value in (today, old)), ratio)


async def _compare_all(homes: list[Home]) -> None:
    for home in homes:
        home.ask()
    await asyncio.sleep(3)
    today, old = (harness.memory_mib(home.daemon.pid) for home in homes)
    _row("Idle memory, MiB", today, old, f"{today / old:.2f}")
    for name, measure in (
        ("First token of a new conversation, ms", partial(_first_token_ms, is_continued=False)),
        (f"First token after 1 to {_TURNS_A_ROUND} turns, ms", partial(_first_token_ms, is_continued=True)),
        (f"Short turns a second, {_STREAMS} streams of 10", partial(_rate, chunks=10, unit=1)),
        (f"Chunks a second, {_STREAMS} streams of 500", partial(_rate, chunks=500, unit=500)),
    ):
        await _compare(name, homes, measure)


def run(pennyd: Path) -> None:
    heading("Work", "Today", "The release", f"Today ÷ release, median of {_ROUNDS} rounds")
    with (
        harness.serve_module("mock") as mock,
        harness.penny_home(mock.url) as today,
        closing(ReleaseHome(pennyd, mock.url)) as old,
    ):
        old.configure(limits=harness.ROOMY_LIMITS)
        uvloop.run(_compare_all([today, old.start()]))
