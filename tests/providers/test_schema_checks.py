"""Schema checks are right, bounded in CPU time and in number, and hold nothing else up."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from penny.errors import Reason
from penny.schemas import checks
from penny.v1 import assistant_pb2 as pb
from penny.workers import parent
from tests.support.home import eventually, refusal
from tests.support.provider import Gate, answer

WORDS = json.dumps({"$ref": "#/$defs/words", "$defs": {"words": {"pattern": r"^(\w+\s?)*$"}}})
ENDLESS = json.dumps("a" * 60 + "!")
COMPLETED, MISMATCH = ("COMPLETED", ""), ("FAILED", "SCHEMA_MISMATCH")


def status_of(pid):
    """The fields of /proc/PID/stat after the name; none once the process has ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return [] if fields[0] == "Z" else fields
    return []


def children(pid):
    return [int(path.name) for path in Path("/proc").glob("[0-9]*") if status_of(path.name)[1:2] == [str(pid)]]


def slow_worker(penny):
    for pid in children(penny.daemon.pid):
        with suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_text().endswith(f"\0{checks.MAX_CPU_S}\0"):
                return pid
    return None


def begin_endless_check(penny, provider):
    provider.script(answer(ENDLESS))
    turn = penny.begin(json_schema=WORDS, request_id="endless")
    return turn, eventually(lambda: slow_worker(penny))


@pytest.mark.parametrize(
    ("schema", "value", "ending"),
    [
        ({"uniqueItems": True}, [{"a": n} for n in range(12_000)], COMPLETED),
        ({"uniqueItems": True}, [{"a": n % 11_999} for n in range(12_000)], MISMATCH),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "uniqueItems": True, "items": {"$ref": "#"}},
            [[{"a": n} for n in range(12_000)]],
            COMPLETED,
        ),
        ({"uniqueItems": True}, [1, True, [1], [True], "1", 0, False, None, {}, []], COMPLETED),
        ({"uniqueItems": True}, [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}], MISMATCH),
        ({"uniqueItems": False}, [1, 1], COMPLETED),
        ({"multipleOf": 0.01}, 19.99, COMPLETED),
        ({"multipleOf": 0.01}, 19.995, MISMATCH),
        ({"$ref": "#"}, 1, MISMATCH),
        ({"$dynamicRef": "#nowhere"}, 1, MISMATCH),
        ({"type": "number"}, "\ud800", MISMATCH),
    ],
)
def test_verdicts(shared, schema, value, ending):
    shared.provider.script(answer(json.dumps(value)))
    assert shared.ask(json_schema=json.dumps(schema)).ending == ending


def test_no_process_starts_without_a_schema(penny):
    penny.ask()
    assert children(penny.daemon.pid) == []


def test_a_crowd_on_one_core_completes_with_few_processes(home, provider):
    home.start(preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}))
    gate = Gate()
    provider.default = lambda call: answer(gate, '"a b"')
    turns = [home.begin(json_schema=WORDS) for _ in range(80)]
    workers = children(home.daemon.pid)
    gate.open()
    assert {turn.to_end().ending for turn in turns} == {COMPLETED}
    assert len(workers) == 1
    assert children(home.daemon.pid) == workers


def test_nesting_that_never_ends_fails_its_turn(shared):
    schema = {"properties": {"a": {}}}
    for _ in range(30):
        schema = {"allOf": [schema], "unevaluatedProperties": False}
    shared.provider.script(answer('{"a": 1}'))
    turn = shared.ask(json_schema=json.dumps(schema))
    assert turn.ending == MISMATCH
    assert "Simplify" in turn.outcome.message


def test_a_check_that_fills_the_memory_fails_its_turn(shared):
    shared.provider.script(answer('""'))
    turn = shared.ask(json_schema=json.dumps({"pattern": "^(?:(a?)){2000000000}$"}))
    assert "too much memory" in turn.outcome.message


def test_a_schema_that_takes_too_long_to_read_is_refused(shared):
    schema = json.dumps({"allOf": [{}] * 66_000}, separators=(",", ":"))
    error = refusal(shared.ask, json_schema=schema)
    assert error.reason == Reason.INVALID_INPUT
    assert "Simplify" in error.message


def test_a_slow_check_delays_no_other_and_can_be_stopped(penny, provider):
    turn, worker = begin_endless_check(penny, provider)
    os.kill(worker, signal.SIGSTOP)  # So that it cannot end by itself.
    provider.script(answer('"a b"'))
    assert penny.ask(json_schema=WORDS).ending == COMPLETED
    penny.ok("stop", "endless")
    assert turn.to_end().ending[0] == "STOPPED"
    assert eventually(lambda: not status_of(worker))


@pytest.mark.parametrize("end", [lambda penny: penny.ok("daemon", "stop"), lambda penny: penny.kill()])
def test_no_check_outlives_the_daemon(penny, provider, end):
    _, worker = begin_endless_check(penny, provider)
    eventually(lambda: int(status_of(worker)[11]) > os.sysconf("SC_CLK_TCK"))  # It is well into the job.
    os.kill(worker, signal.SIGSTOP)
    end(penny)
    assert eventually(lambda: not status_of(worker))


def test_a_worker_that_is_killed_fails_no_valid_answer(penny, provider):
    provider.script(answer(gate := Gate(), '"a b"'))
    turn = penny.begin(json_schema=WORDS)
    (worker,) = children(penny.daemon.pid)
    os.kill(worker, signal.SIGKILL)
    gate.open()
    assert turn.to_end().ending == COMPLETED


def test_an_idle_worker_ends(monkeypatch):
    monkeypatch.setattr(parent, "IDLE_S", 0)

    async def ask_and_rest():
        before = set(children(os.getpid()))
        await parent.Worker("penny.schemas.validator", 5).ask("schema", "{}")
        (worker,) = set(children(os.getpid())) - before
        assert await asyncio.to_thread(eventually, lambda: not Path(f"/proc/{worker}").exists())

    asyncio.run(ask_and_rest())


def test_an_import_skips_only_the_part_with_a_bad_schema(shared):
    def part(origin, schema):
        turn = pb.Turn(number=1, text="q", answer="1", state=pb.COMPLETED, json_schema=schema)
        return pb.ImportPart(conversation=pb.Conversation(origin=origin), turns=[turn])

    request = pb.ImportRequest(parts=[part("bad schema", '{"type": "strung"}'), part("good schema", "{}")])
    bad, good = shared.client.call(request, pb.ImportResponse).results
    assert "JSON Schema is not valid" in bad.skipped
    assert good.added_turns == 1
