"""Penny beside llm, aichat, LiteLLM's proxy and a direct connection, against one mock provider."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import trustme
import uvloop

from penny.client.aio import AsyncClient
from scripts.benchmark import harness, load, rivals, stores
from scripts.benchmark.harness import Mock, heading, medians, milliseconds, percentile, row
from tests.support.home import PENNY, Home
from tests.support.terminal import Terminal

_IDLE_S = 10
_PACED = "chunks=3 pace=0.001"


def run() -> None:
    print(rivals.versions(), end="\n\n")
    heading("Work", "Penny", "Peers", "Result")
    with harness.serve_module("mock") as mock:
        with harness.penny_home(mock.url) as home, rivals.litellm(home.scratch, mock.url) as (port, pid, start_ms):
            _at_rest(home, pid, start_ms)
            uvloop.run(_servers(home, mock, port))
        _commands(mock)
    _follow_ups()


def _at_rest(home: Home, litellm_pid: int, litellm_start_ms: float) -> None:
    ours = median(harness.start_up_ms(home) for _ in range(5))
    row("Start to ready, ms", ours, f"LiteLLM {litellm_start_ms:,.0f}", f"1/{litellm_start_ms / ours:.0f}")
    home.ask()
    home.client.close()
    time.sleep(3)
    pids = home.daemon.pid, litellm_pid
    ours, theirs = map(harness.memory_mib, pids)
    row("Idle memory, MiB", ours, f"LiteLLM {theirs:,.0f}", f"1/{theirs / ours:.1f}")
    before = list(map(_wake_ups, pids))
    time.sleep(_IDLE_S)
    ours, theirs = (_wake_ups(pid) - count for pid, count in zip(pids, before, strict=True))
    row(f"Idle wake-ups in {_IDLE_S} s", ours, f"LiteLLM {theirs}", "")


def _wake_ups(pid: int) -> int:
    statuses = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(map(int, re.findall(r"\bvoluntary_ctxt_switches:\s+(\d+)", statuses)))


async def _servers(home: Home, mock: Mock, litellm_port: int) -> None:
    async with AsyncClient(home.paths.socket) as client:
        askers = load.over_rpc(client), load.over_http(litellm_port), load.over_http(mock.port)
        rounds = [[await load.first_token_ms(ask) for ask in askers] for _ in range(520)][20:]
        samples = list(zip(*rounds, strict=True))
        for rank in (50, 99):
            ours, theirs, direct = (percentile(times, rank) for times in samples)
            name, ratio = (
                f"Added to the first token, p{rank} ms (direct: {direct:.1f})",
                (theirs - direct) / (ours - direct),
            )
            row(name, ours - direct, f"LiteLLM {theirs - direct:.1f}", f"1/{ratio:.1f}")
        for name, chunks, unit in (("Short turns", 10, 1), ("Chunks", 500, 500)):
            ours, theirs, direct = [await load.turns_per_second(ask, 50, chunks, 5) * unit for ask in askers]
            others = f"LiteLLM {theirs:,.0f}; direct {direct:,.0f}"
            row(f"{name} a second, 50 streams of {chunks}", ours, others, f"{ours / theirs:.1f}×")
        ours, theirs, direct = [percentile(await load.paced_delays_ms(ask, 200, 200), 99) for ask in askers]
        row("200 streams at 50 chunks a second, p99 delay ms", ours, f"LiteLLM {theirs:,.0f}; direct {direct:.1f}", "")
    stop_ms = median(_stop_ms(home, mock) for _ in range(100))
    row("Stop to connection closed, ms", stop_ms, "", f"{stop_ms / median(samples[0]):.1f}× the first token")


def _stop_ms(home: Home, mock: Mock) -> float:
    turn = home.begin("chunks=1000 pace=0.05").until(" ")
    began = time.monotonic()
    home.client.stop(turn.accepted.request_id)
    return (float(mock.process.stdout.readline()) - began) * 1000


def _command_ms(environment: dict[str, str], *words: str) -> float:
    return milliseconds(
        partial(subprocess.run, words, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    )


def _commands(mock: Mock) -> None:
    writer = stores.Writer(1)
    with harness.penny_home(mock.url, lambda home: stores.fill(home.paths.store, {"long": 1000})) as home:
        theirs = rivals.configure_clis(
            home.scratch / "peers", mock.url, [(writer.text(20), writer.text(80)) for _ in range(1000)]
        )
        for name, penny, llm, aichat in (
            ('`penny "hi"`, whole process, ms', [], [], []),
            ("The same after 1,000 turns, ms", ["-n", "long"], ["--cid", "long"], ["-s", "long", "--save-session"]),
        ):
            measures = [
                partial(_command_ms, home.env, PENNY, *penny, "hi"),
                partial(_command_ms, theirs, "llm", "-m", "mock", *llm, "hi"),
                partial(_command_ms, theirs, "aichat", *aichat, "hi"),
            ]
            ours, llm_ms, aichat_ms = medians(measures, 11)
            result = f"{llm_ms / ours:.1f}× faster than llm; {ours / aichat_ms:.1f}× aichat's time"
            row(name, ours, f"llm {llm_ms:,.0f}; aichat {aichat_ms:,.0f}", result)


def _follow_ups() -> None:
    authority = trustme.CA()
    with (
        authority.cert_pem.tempfile() as trusted,
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.tempfile() as certificate,
        harness.serve_module("mock", "--quiet", "--tls", certificate) as mock,
        harness.serve_module("relay", mock.port) as relay,
        harness.penny_home(url := relay.url.replace("http:", "https:")) as home,
    ):
        home.kill(signal.SIGTERM)
        home.env |= rivals.configure_clis(home.scratch / "peers", url, []) | home.env | {"SSL_CERT_FILE": trusted}
        home.start()
        with Terminal(home, "chat") as chat, Terminal(home, program="aichat") as repl:
            measures = [
                lambda: milliseconds(lambda: home.begin(_PACED).until(" ")),
                partial(_typed_ms, chat),
                partial(_first_byte_ms, home, [PENNY, _PACED]),
                partial(_typed_ms, repl),
                partial(_first_byte_ms, home, ["aichat", _PACED]),
            ]
            *ours, in_repl, one_shot = medians(measures, 9)
        for name, our_ms, (kind, their_ms) in zip(
            ("RPC", "`penny chat`", "one-shot CLI"),
            ours,
            [("REPL", in_repl)] * 2 + [("one-shot", one_shot)],
            strict=True,
        ):
            row(
                f"Follow-up over TLS at 100 ms, {name}, ms",
                our_ms,
                f"aichat {kind} {their_ms:.0f}",
                f"{their_ms / our_ms:.1f}× sooner",
            )


def _typed_ms(terminal: Terminal) -> float:
    """From Enter to the first token on the screen, after a pause such as a person makes."""
    for keys in ("", _PACED):
        terminal.type(keys)
        for _ in range(50):
            terminal.read()
            time.sleep(0.01)
    seen, began = len(terminal.raw), time.perf_counter()
    terminal.type("\r")
    while not re.search(rb"\d\.\d{6}", terminal.raw[seen:]):
        assert select.select([terminal.master], [], [], 10)[0], terminal.text
        terminal.read()
    return (time.perf_counter() - began) * 1000


def _first_byte_ms(home: Home, command: Sequence[str]) -> float:
    time.sleep(0.2)
    began = time.perf_counter()
    with subprocess.Popen(command, env=home.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert os.read(process.stdout.fileno(), 1)
        elapsed = time.perf_counter() - began
        process.communicate()
    return elapsed * 1000
