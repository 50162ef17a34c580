"""What the benchmarks share: the mock provider, daemons, clocks and tables."""

import os
import platform
import re
import signal
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from penny.v1 import assistant_pb2 as pb
from tests.support.home import Home

# So that a benchmark's own spending never ends it. Holds are still taken and checked.
ROOMY_LIMITS = {"daily": 100_000, "monthly": 100_000}


class Mock(NamedTuple):
    port: int
    process: subprocess.Popen[str]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"


@contextmanager
def serve_module(module: str, *arguments: object) -> Iterator[Mock]:
    command = [sys.executable, "-m", f"scripts.benchmark.{module}", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Mock(int(process.stdout.readline()), process)
        finally:
            process.kill()


@contextmanager
def penny_home(url: str, fill: Callable[[Home], None] | None = None, **settings: object) -> Iterator[Home]:
    """A running daemon. `fill` gets its migrated store before it starts."""
    with closing(Home(url)) as home:
        home.configure(limits=ROOMY_LIMITS, **settings)
        if fill:
            home.start().kill(signal.SIGTERM)
            fill(home)
        yield home.start()


def milliseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def medians(measures: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """Takes turns, so that a busy moment on the machine falls on all alike. The first round only warms up."""
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def percentile(samples: Sequence[float], rank: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[rank - 1]


def start_up_ms(home: Home) -> float:
    home.kill(signal.SIGTERM)
    return milliseconds(home.start)


def admission_ms(home: Home, text: str = "hi", **options: object) -> float:
    """From Submit to its `accepted` event."""
    events = iter(home.client.submit(text=text, **options))
    elapsed = milliseconds(lambda: next(events))
    list(events)
    return elapsed


def delays_ms(events: Iterable[pb.Event]) -> Iterator[float]:
    """How long each delta of a paced reply took from the provider to here."""
    for event in events:
        now = time.monotonic()
        yield from ((now - float(sent)) * 1000 for sent in event.output.text.split())


@contextmanager
def stream_meanwhile(home: Home, pace_s: float = 0.05) -> Iterator[list[float]]:
    """Keeps a turn streaming, and collects its delays."""
    delays: list[float] = []
    stream = home.client.submit(text=f"chunks=100000 pace={pace_s}")
    events = iter(stream)
    next(events)
    reader = threading.Thread(target=lambda: delays.extend(delays_ms(events)))
    reader.start()
    try:
        yield delays
    finally:
        ending = home.client.stop(stream.request_id).outcome
        reader.join()
    assert ending.state == pb.STOPPED, f"the stream ended before the work did: {ending}"


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    texts = (f"{cell:,.{0 if cell >= 100 else 1}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def describe_machine() -> str:
    return (
        f"{os.cpu_count()} CPUs, {platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}"
    )
