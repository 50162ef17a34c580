"""The Python clients, against the real daemon and, for stream edges that it never produces, grpcio-testing."""

import asyncio
import os
import threading
from concurrent.futures import Future
from pathlib import Path

import grpc
import grpc_testing
import pytest

from penny.client import Client, PennyError, Reason
from penny.client.aio import AsyncClient
from penny.v1 import assistant_pb2 as pb
from tests.support.home import Following, Turn, refusal
from tests.support.provider import Gate, answer

SERVICE = pb.DESCRIPTOR.services_by_name["Assistant"]
ACCEPTED = pb.Event(seq=1, accepted=pb.Accepted(request_id="a"))
OUTPUT = pb.Event(seq=2, output=pb.Delta(text="x"))
OUTCOME = pb.Event(seq=3, outcome=pb.Outcome(state=pb.COMPLETED))
LOST, OK = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.OK


class FakeDaemon:
    def __init__(self):
        self.channel = channel = grpc_testing.channel([SERVICE], grpc_testing.strict_real_time())
        self.warnings = []

        class Wired(Client):
            def _new_channel(self, address):
                return self

            def unary_stream(self, path, *codecs):
                return lambda request, metadata: channel.unary_stream(path)(request)

        self.stream = Wired(Path("unused"), warn=self.warnings.append).submit(request_id="a", text="hi")
        self.result, self._taken = Future(), threading.Semaphore(0)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        try:
            events = []
            for event in self.stream:
                events.append(event)
                self._taken.release()
            self.result.set_result(events)
        except Exception as error:
            self.result.set_exception(error)

    def serve(self, method, events, code, metadata=()):
        _, request, rpc = self.channel.take_unary_stream(SERVICE.methods_by_name[method])
        rpc.send_initial_metadata(metadata)
        for event in events:
            rpc.send_response(event)
            if code != OK:  # On an error, the fake channel drops what has not been read.
                assert self._taken.acquire(timeout=30)
        rpc.terminate((), code, "")
        return request


@pytest.fixture
def fake():
    return FakeDaemon()


def test_a_connection_lost_mid_stream_resumes_by_id_and_seq(fake):
    fake.serve("Submit", [ACCEPTED, OUTPUT], LOST, (("penny-replayed", "false"),))
    assert fake.serve("Replay", [OUTCOME], OK) == pb.ReplayRequest(request_id="a", after_seq=2)
    assert fake.result.result() == [ACCEPTED, OUTPUT, OUTCOME]
    assert fake.stream.replayed is False


def test_a_connection_lost_before_any_event_submits_the_same_request(fake):
    assert fake.serve("Submit", [], LOST) == fake.serve("Submit", [ACCEPTED, OUTPUT, OUTCOME], OK)
    assert fake.result.result() == [ACCEPTED, OUTPUT, OUTCOME]


def test_a_connection_lost_after_the_outcome_does_not_matter(fake):
    fake.serve("Submit", [ACCEPTED, OUTPUT, OUTCOME], LOST)
    assert fake.result.result() == [ACCEPTED, OUTPUT, OUTCOME]


@pytest.mark.parametrize("events", [[ACCEPTED, OUTCOME], [ACCEPTED, ACCEPTED], [ACCEPTED, OUTPUT], []])
def test_a_gap_a_repeat_or_a_missing_outcome_is_an_error(fake, events):
    fake.serve("Submit", events, OK)
    assert refusal(fake.result.result).reason == Reason.INTERNAL


def test_a_daemon_that_stays_away_is_unreachable(fake):
    fake.serve("Submit", [], LOST)
    fake.serve("Submit", [], LOST)
    assert refusal(fake.result.result).reason == Reason.DAEMON_UNREACHABLE


def test_a_daemon_of_another_version_is_reported_with_the_fix(fake):
    fake.serve("Submit", [ACCEPTED, OUTPUT, OUTCOME], OK, (("penny-version", "0.0.1"),))
    fake.result.result()
    assert len(fake.warnings) == 1
    assert "0.0.1" in fake.warnings[0]
    assert "penny daemon stop" in fake.warnings[0]


@pytest.fixture
def at_home(home, monkeypatch):
    monkeypatch.setattr(os, "environ", home.env)
    return home


def test_the_blocking_client_restarts_a_killed_daemon_and_resumes(at_home, provider):
    provider.script(answer("one", Gate()))
    with Client() as client:
        turn = Following(client.submit(text="hi")).until("one")
        at_home.kill()
        assert turn.to_end().text == "one"
        assert turn.ending[0] == "INTERRUPTED"
        assert len(provider.calls) == 1


def test_the_asyncio_client_autostarts_resumes_stops_and_raises(at_home, provider):
    provider.script(answer("one", Gate()), answer("two", Gate()))

    async def follow(stream, on_output):
        turn = Turn([])
        async for event in stream:
            turn.events.append(event)
            if event.output.text:
                await on_output()
        return turn

    async def main():
        async with AsyncClient() as client:
            killed = await follow(client.submit(text="hi"), lambda: asyncio.to_thread(at_home.kill))
            stopped = await follow(client.submit(text="hi", request_id="b"), lambda: client.stop("b"))
            assert [event async for event in client.replay("b", 1)] == stopped.events[1:]
            with pytest.raises(PennyError, match="different text"):
                await follow(client.submit(text="other", request_id="b"), None)
        return killed, stopped

    killed, stopped = asyncio.run(main())
    assert killed.text == "one"
    assert killed.outcome.state == pb.INTERRUPTED
    assert stopped.text == "two"
    assert stopped.outcome.state == pb.STOPPED
