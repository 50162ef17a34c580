"""Providers and clients that misbehave, and input past the limits."""

import asyncio
import gzip
import itertools
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import grpc
import pytest

from penny import limits
from penny.client.aio import AsyncClient
from penny.config.loader import ConfigFile
from penny.errors import Reason
from penny.model.events import COMPLETED
from penny.model.parts import Text
from penny.model.requests import Ask, TurnRequest
from penny.paths import grpc_address
from penny.providers.resolve.keys import KeyFolder
from penny.providers.servers import Providers
from penny.store.database import Database
from penny.store.index import Indexer
from penny.turns.driver import Turns
from penny.turns.resources import Resources, system_clock_ms
from penny.v1 import assistant_pb2 as pb
from penny.v1.assistant_pb2_grpc import AssistantStub
from tests.support.home import eventually, refusal
from tests.support.provider import DONE, RESET, Gate, Reply, answer, chunk, usage

MEMORY_CAP_MIB = 250
MEGABYTE = b"x" * 2**20


def peak_mib(penny):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{penny.daemon.pid}/status").read_text())[1]) / 1024


def test_misbehaving_providers_fail_the_turn_within_a_memory_cap(penny, provider):
    stream = {"Content-Type": "text/event-stream"}
    for reply, reason in (
        (Reply(itertools.repeat(chunk("a" * 100))), "OUTPUT_TOO_LONG"),
        (Reply(itertools.repeat(chunk(reasoning="a" * 1000))), "REASONING_TOO_LONG"),
        (Reply([b"data: ", *[MEGABYTE] * 100]), "MALFORMED_STREAM"),
        (Reply(itertools.repeat(b"data:\n" * 100_000)), "MALFORMED_STREAM"),
        (Reply([b"data: " + b"[" * 100_000 + b"\n\n"]), "MALFORMED_STREAM"),
        (Reply([gzip.compress(MEGABYTE) * 1000], headers=stream | {"Content-Encoding": "gzip"}), "MALFORMED_STREAM"),
        (Reply(itertools.repeat(b"<html>" * 1000), headers={"Content-Type": "text/html"}), "MALFORMED_STREAM"),
        (Reply(itertools.repeat(MEGABYTE), status=502), "PROVIDER_ERROR"),
        (Reply([chunk("a"), RESET]), "CONNECTION_LOST"),
    ):
        provider.script(reply)
        turn = penny.ask(conversation="same")
        assert turn.ending == ("FAILED", reason)
        assert turn.cost is None
        assert provider.calls[-1].over.wait(30)
        penny.delete("same")
    assert peak_mib(penny) < MEMORY_CAP_MIB


@pytest.mark.parametrize(
    "report",
    [
        usage(-1, 5),
        usage(10, -5),
        usage(10, 10**30),
        usage(10, 5, prompt_tokens_details={"cached_tokens": 11}),
        usage(10, 1.5),
    ],
    ids=range(5),
)
def test_absurd_usage_leaves_the_hold_unresolved(shared, report):
    shared.provider.script(Reply([chunk("a"), chunk(finish="stop"), report, DONE]))
    turn = shared.ask()
    assert turn.text == "a"
    assert turn.cost is None
    assert not turn.outcome.HasField("usage")


def test_a_bug_in_a_runner_ends_its_turn_and_frees_the_conversation(home, provider):
    provider.script(answer("a", "CRASH", Gate()))
    turn = home.start("buggy_decoder").ask(conversation="c")
    assert turn.text == "a"
    assert turn.ending == ("FAILED", "INTERNAL")
    assert provider.calls[0].was_abandoned()
    assert home.ask(conversation="c").ending[0] == "COMPLETED"
    assert home.files_holding('CRASH"') == []


def test_a_client_that_never_reads_delays_nobody(penny, provider):
    penny.configure(max_output_chars=limits.MAX_TEXT_CHARS)
    provider.script(answer(*["😀" * 30_000] * 100))
    with grpc.insecure_channel(grpc_address(penny.paths.socket)) as channel:
        unread = AssistantStub(channel).Submit(pb.SubmitRequest(request_id="r", text="hi"))
        provider.wait_for_calls(1)
        turn = penny.replay("r")
        assert len(turn.text) == 3_000_000
        assert turn.ending[0] == "COMPLETED"
        assert penny.ask().ending[0] == "COMPLETED"
        assert list(unread) == turn.events


def test_500_followers_get_the_same_events(penny, provider):
    provider.script(answer("a", gate := Gate(), *"bcd"))
    turn = penny.begin(request_id="r").until("a")

    async def follow_together():
        everyone_is_live = asyncio.Barrier(500)

        async def follow(client):
            events = []
            async for event in client.replay("r"):
                events.append(event)
                if event.seq == 2:
                    await everyone_is_live.wait()
                    gate.open()
            return events

        async with AsyncClient(penny.paths.socket) as client:
            return await asyncio.gather(*(follow(client) for _ in range(500)))

    assert asyncio.run(follow_together()) == [turn.to_end().events] * 500


def test_a_client_that_leaves_while_its_admission_waits_for_the_store(penny, provider):
    with (
        closing(sqlite3.connect(penny.paths.store)) as blocker,
        grpc.insecure_channel(grpc_address(penny.paths.socket)) as channel,
    ):
        blocker.execute("BEGIN IMMEDIATE")
        call = AssistantStub(channel).Submit(pb.SubmitRequest(request_id="r", text="hi"))

        def is_being_admitted():
            """Replay refuses an unknown id at once, but waits for one whose admission has begun."""
            replay = AssistantStub(channel).Replay(pb.ReplayRequest(request_id="r"), timeout=0.5)
            return replay.code() == grpc.StatusCode.DEADLINE_EXCEEDED

        eventually(is_being_admitted)
        assert call.cancel()
    # Nothing submits it again, so only the client that left can have started it.
    assert penny.replay("r").ending[0] == "COMPLETED"
    assert len(provider.calls) == 1
    assert penny.today() == (20, 0, 0)


def test_a_cancellation_at_each_step_of_admission(home, provider):
    """In this process, since only here can a test step the event loop."""
    home.configure(api_key_command="echo k")

    async def cancel_ever_later():
        database, keys = Database(home.paths.store, lambda: None, pytest.fail), KeyFolder(home.paths.keys)
        await database.open()
        for steps in itertools.count():
            indexer, providers = Indexer(database), Providers(keys, home.path)
            turns = Turns(Resources(database, indexer, ConfigFile(home.paths.config), keys, providers, system_clock_ms))
            request = TurnRequest(f"r{steps}", Ask((Text("hi"),)))
            handler = asyncio.create_task(turns.submit(request))
            for _ in range(steps):
                await asyncio.sleep(0.001 * (steps > 5))
            was_cancelled = handler.cancel()
            feed, _ = await turns.submit(request)
            assert (await feed.ended()).ending == COMPLETED
            assert len(provider.calls) == steps + 1
            await providers.aclose()
            await indexer.aclose()
            if not was_cancelled:
                break
        await database.close()
        return steps + 1

    count = asyncio.run(cancel_ever_later())
    assert count > 5
    assert home.sql("SELECT sum(spent), sum(held), sum(unresolved) FROM totals") == [(20 * count, 0, 0)]


def test_256_turns_run_at_once_and_the_next_is_refused(penny, provider):
    penny.configure(max_output_tokens=10)
    gate = Gate()
    provider.default = lambda call: answer("a", gate)
    running = [penny.begin() for _ in range(256)]
    assert refusal(penny.ask).reason == Reason.TOO_MANY_TURNS
    gate.open()
    assert {turn.to_end().ending[0] for turn in running} == {"COMPLETED"}
    eventually(lambda: not penny.status().running_turns)


def test_input_past_a_limit_is_refused_with_the_limit(penny):
    for fields, words in (
        ({"text": "x" * (limits.MAX_TEXT_CHARS + 1)}, str(limits.MAX_TEXT_CHARS)),
        ({"text": "x" * (limits.MAX_RPC_BYTES + 1)}, str(limits.MAX_RPC_BYTES)),
        ({"request_id": "x" * 201}, "200"),
        ({"conversation": "x" * 100_000}, "200"),
        ({"json_schema": " " * 200_001}, "200000"),
        ({"json_schema": '{"not":' * 5000 + "{}" + "}" * 5000}, "not valid"),
    ):
        assert words in refusal(penny.ask, **fields).message
    with Path("/dev/zero").open() as endless:
        assert b"past the limit" in penny.popen("hi", stdin=endless).communicate()[1]
    (path := penny.scratch / "huge.json").write_text('[{"title": "' + "x" * (limits.MAX_IMPORT_ITEM_CHARS + 1))
    assert str(limits.MAX_IMPORT_ITEM_CHARS) in penny.cli("import", path).stderr
    assert penny.sql("SELECT count(*) FROM holds") == [(0,)]
    assert peak_mib(penny) < MEMORY_CAP_MIB
