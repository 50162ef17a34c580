"""Every command, on a store that is all but empty and on one of 100,000 turns."""

import itertools
import signal
from collections.abc import Callable
from functools import partial

from penny.cli.markdown.renderer import Renderer
from penny.v1 import assistant_pb2 as pb
from scripts.benchmark import harness, stores
from scripts.benchmark.harness import heading, medians, milliseconds, penny_home, row
from tests.support.home import Home

# One conversation of 10,000 turns, and 4,999 that share 90,000.
FULL = {"long": 10_000} | {f"c{n}": 18 + (n < 18) for n in range(4999)}
# The same names, so that every command has something to act on.
EMPTY = {"long": 1, "c99": 1}
_COMMON, _RARE = stores.word(3), stores.word(9000)
_numbers = itertools.count()


def _call(request: object, response: type) -> Callable[[Home], object]:
    return lambda home: home.client.call(request, response)


def _pin_and_unpin(home: Home) -> None:
    pin = home.client.call(pb.AddPinRequest(conversation="c99", text="a fact"), pb.Pin)
    home.client.call(pb.RemovePinRequest(id=pin.id), pb.Pin)


RPCS: dict[str, Callable[[Home], object]] = {
    "Submit, a whole turn": Home.ask,
    "Replay": lambda home: home.replay("known"),
    "Stop": lambda home: home.client.stop("known"),
    "GetBudget": Home.budget,
    "ListConversations, one": _call(pb.ListConversationsRequest(page_size=1), pb.ListConversationsResponse),
    "ListConversations, 50": _call(pb.ListConversationsRequest(), pb.ListConversationsResponse),
    "ListTurns, the last of 10,000": _call(pb.ListTurnsRequest(conversation="long", last=1), pb.ListTurnsResponse),
    "ListPrompts": _call(pb.ListPromptsRequest(), pb.ListPromptsResponse),
    "Locate": _call(pb.LocateRequest(conversation="long"), pb.LocateResponse),
    "PreviewContext after 10,000 turns": lambda home: home.preview(f"{_COMMON} {_RARE}", conversation="long"),
    "AddPin and RemovePin": _pin_and_unpin,
    "RenameConversation": _call(pb.RenameConversationRequest(conversation="c99", name="c99"), pb.Conversation),
    "Search, a rare word": _call(pb.SearchRequest(query=_RARE), pb.SearchResponse),
    "Search, a common word": _call(pb.SearchRequest(query=_COMMON), pb.SearchResponse),
    "GetUsage": _call(pb.GetUsageRequest(), pb.UsageReport),
}
QUICK_COMMANDS = (
    *("hi", "-n long hi", "retry", "replay known", "stop known", "list", "budget", "usage", "show c99", "pin"),
    *("context -n long hi", f"search {_RARE}", "profile list", "key list", "daemon status", "fork c99", "help"),
)
SLOW_COMMANDS = (
    *("show long", "doctor", "backup {scratch}/copy.db", "export -o {scratch}/all.jsonl", "import {scratch}/all.jsonl"),
    *("fork long --name copy", "delete c99 --yes", "delete copy --yes"),
)


def _command_ms(home: Home, line: str) -> float:
    return milliseconds(partial(home.ok, *line.format(scratch=home.scratch).split()))


def _unsealed_start_up_ms(home: Home) -> float:
    home.kill()
    (home.path / "penny.seal").unlink(missing_ok=True)
    return milliseconds(home.start)


def _compare(name: str, measure: Callable[[Home], float], homes: list[Home], rounds: int) -> None:
    small, large = medians([partial(measure, home) for home in homes], rounds)
    row(name, small, large, large / small)


def run() -> None:
    with (
        harness.serve_module("mock", "--quiet") as mock,
        penny_home(mock.url, lambda home: stores.fill(home.paths.store, EMPTY)) as empty,
        penny_home(mock.url, lambda home: stores.fill(home.paths.store, FULL)) as full,
    ):
        homes = [empty, full]
        print(f"Store bytes for each byte of conversation, 100,000 turns: {_bytes_ratio(full):.2f}\n")
        heading("Median ms", "Empty", "100,000 turns", "Ratio")
        _compare("Start-up", harness.start_up_ms, homes, 5)
        _compare("Start-up that checks every page, as after a crash", _unsealed_start_up_ms, homes, 3)
        for home in homes:
            home.ask(request_id="known")
        for name, action in RPCS.items():
            _compare(name, lambda home, action=action: milliseconds(partial(action, home)), homes, 60)
        for line in QUICK_COMMANDS:
            _compare(f"`penny {line}`", partial(_command_ms, line=line), homes, 5)
        print()
        heading("Once, ms", "Empty", "100,000 turns", "Worst delay to a running stream")
        for line in SLOW_COMMANDS:
            with harness.stream_meanwhile(full) as delays:
                large = _command_ms(full, line)
            row(f"`penny {line.replace('{scratch}/', '')}`", _command_ms(empty, line), large, max(delays))
        with penny_home(mock.url) as fresh, harness.stream_meanwhile(fresh) as delays:
            elapsed = _command_ms(fresh, f"import {full.scratch}/all.jsonl")
        row("The same import, into an empty store", "", elapsed, max(delays))
        print()
        _long_answers(mock.url)


def _bytes_ratio(home: Home) -> float:
    home.kill(signal.SIGTERM)
    size = sum(path.stat().st_size for path in home.path.glob("penny.db*"))
    ((text_bytes,),) = home.start().sql("SELECT sum(length(CAST(text AS BLOB))) FROM parts")
    return size / text_bytes


def _long_answers(url: str) -> None:
    def render(text: str) -> None:
        renderer = Renderer()
        for start in range(0, len(text), 4):
            renderer.feed(text[start : start + 4], 100)

    heading("Median ms", "1,000 deltas", "10,000 deltas", "Ratio")
    with penny_home(url) as home:
        ids = [home.ask(f"chunks={count} pace=0.002").accepted.request_id for count in (1000, 10_000)]
        short, long = medians([partial(milliseconds, partial(home.replay, each)) for each in ids], 5)
        row("Replay", short, long, long / short)
    sample = "Some **bold** words, `code` and more.\n- an item\n```python\nprint(f'{x}')\n```\n"
    for name, unit in (
        ("Rendering Markdown", sample),
        ("Rendering one paragraph", "word *and "),
    ):
        texts = [(unit * count)[: count * 4] for count in (1000, 10_000)]
        short, long = medians([partial(milliseconds, partial(render, text)) for text in texts], 5)
        row(name, short, long, long / short)
    with penny_home(url) as home:
        for _ in range(12):
            for turn in [home.begin("chunks=150 pace=0.02") for _ in range(50)]:
                turn.to_end()
        print(f"\nThe same ratio for 600 one-turn conversations, streamed live: {_bytes_ratio(home):.2f}")
