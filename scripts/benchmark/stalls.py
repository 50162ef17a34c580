"""The worst delay to a running stream during the largest work that is allowed, and the indexing after it."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from penny.limits import MAX_TEXT_CHARS
from penny.v1 import assistant_pb2 as pb
from scripts.benchmark import harness, stores
from scripts.benchmark.harness import heading, row
from tests.support.exports import chatgpt
from tests.support.home import Home

# A text ends with a word of its own, so a search finds that only when all of the text is indexed.
_WORD = "lastword"
_PACE_S = 0.01
_INDEXING_TIMEOUT_S = 600
_LARGEST = {"max_context_chars": MAX_TEXT_CHARS, "max_output_chars": MAX_TEXT_CHARS}

# Its name, what to do, and the search that finds its text.
_Work = tuple[str, Callable[[], object], pb.SearchRequest]


def _ending_in(word: str, text: str, chars: int = MAX_TEXT_CHARS) -> str:
    return f"{text[: chars - len(word) - 1]} {word}"


def _ascii(chars: int = MAX_TEXT_CHARS) -> str:
    return _ending_in(_WORD, stores.Writer(1).text(chars // 4), chars)


def _cjk() -> str:
    characters = [chr(0x4E00 + number) for number in range(3000)] + ["。"] * 100
    return _ending_in(_WORD, "".join(random.Random(1).choices(characters, k=MAX_TEXT_CHARS)))


def _search(conversation: str = "", word: str = _WORD) -> pb.SearchRequest:
    return pb.SearchRequest(query=word, conversation=conversation, page_size=1)


def _turns(home: Home) -> Iterator[_Work]:
    def ask(conversation: str, text: str) -> Callable[[], object]:
        return partial(home.ok, "ask", "-m", "large", "-n", conversation, stdin=text.encode())

    for script, text in (("ASCII", _ascii()), ("CJK", _cjk())):
        yield f"A turn of 4,000,000 {script} characters", ask(script, text), _search(script)
        yield "A follow-up on it", ask(script, f"{text[:200]} followup"), _search(script, "followup")
    for pieces, width in (("two pieces", MAX_TEXT_CHARS // 2), ("pieces of 40", 40)):
        name = f"answer-{width}"
        yield f"An answer of 4,000,000 CJK characters, in {pieces}", ask(name, f"width={width}"), _search(name)


def _imports_and_forks(home: Home) -> Iterator[_Work]:
    def add(name: str, turns: list[dict[str, str]], first: int = 1) -> Callable[[], None]:
        numbered = [pb.Turn(number=number, state=pb.COMPLETED, **turn) for number, turn in enumerate(turns, first)]
        part = pb.ImportPart(conversation=pb.Conversation(name=name, origin=f"benchmark:{name}"), turns=numbered)
        request = pb.ImportRequest(parts=[part])

        def send() -> None:
            (result,) = home.client.call(request, pb.ImportResponse).results
            assert result.added_turns == len(turns), result.skipped

        return send

    def fork(name: str, word: str = _WORD) -> tuple[Callable[[], object], pb.SearchRequest]:
        return partial(home.ok, "fork", name, "--name", f"{name}-copy"), _search(f"{name}-copy", word)

    writer = stores.Writer(2)
    long = [{"text": writer.text(21_000)[:84_000], "answer": writer.text(250)[:1000]} for _ in range(100)]
    long[-1]["answer"] = _ending_in(_WORD, long[-1]["answer"], 1000)
    yield "An import of 100 turns of 85,000 characters, in one call", add("long", long), _search("long")
    yield "A fork of them", *fork("long")

    text = _cjk()
    largest = {"text": text, "answer": text, "reasoning": text}
    name = "An import of the largest turn: 4,000,000 CJK characters each of text, answer and reasoning"
    yield name, add("largest", [largest | {"answer": _ending_in("first", text)}]), _search("largest", "first")
    add("largest", [largest], 2)()
    add("largest", [largest | {"answer": _ending_in("third", text)}], 3)()
    _wait_until_found(home, _search("largest", "third"))
    yield "A fork of three such turns", *fork("largest", "third")

    short = [{"text": writer.text(20), "answer": writer.text(80)} for _ in range(10_000)]
    short[-1]["answer"] += f" {_WORD}"
    yield "An import of 10,000 short turns, in one call", add("short", short), _search("short")
    yield "A fork of them", *fork("short")

    export = home.scratch / "conversations.json"
    texts = [text for turn in short for text in turn.values()]
    export.write_text(json.dumps([chatgpt("many", *texts[:-1], "exported")]))
    yield "`penny import` of 10,000 short turns", partial(home.ok, "import", export), _search(word="exported")


def _wait_until_found(home: Home, search: pb.SearchRequest) -> None:
    deadline = time.monotonic() + _INDEXING_TIMEOUT_S
    while not home.client.call(search, pb.SearchResponse).hits:
        assert time.monotonic() < deadline, f"no search found {search.query}"
        time.sleep(0.1)


def _measure(home: Home, name: str, work: Callable[[], object], search: pb.SearchRequest) -> None:
    with harness.stream_meanwhile(home, _PACE_S) as delays:
        command_ms = harness.milliseconds(work)
        search_ms = harness.milliseconds(partial(_wait_until_found, home, search))
        time.sleep(0.2)  # So that a delta which the last moment held up still arrives.
    row(name, command_ms, search_ms, harness.percentile(delays, 99), max(delays))


def run() -> None:
    with closing(Home()) as home:
        (answer := home.scratch / "answer.txt").write_text(_cjk())
        # The work has a provider of its own. While one is busy it sends nothing, and that would hide a stall.
        with harness.serve_module("mock", "--quiet") as mock, harness.serve_module("mock", "--answer", answer) as busy:
            home.provider_url = mock.url
            large = home.profile(base_url=busy.url, **_LARGEST)
            home.configure(limits=harness.ROOMY_LIMITS | {"per_turn": 1000}, others={"large": large}, **_LARGEST)
            home.start()
            heading("Work", "Command ms", "Then until found, ms", "Stream delay p99 ms", "Worst ms")
            _measure(home, "None", partial(time.sleep, 1), _search(word=home.ask("warm").text.split()[1]))
            for works in (_turns, _imports_and_forks):
                for work in works(home):
                    _measure(home, *work)
