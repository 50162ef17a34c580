"""Deleting several conversations at once, by name or by age."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from penny.errors import Reason
from penny.v1 import assistant_pb2 as pb
from tests.support.exports import chatgpt
from tests.support.home import eventually, refusal
from tests.support.provider import Gate, answer
from tests.support.terminal import Terminal

MARKER = "zqxjkvmarker"


def names(penny):
    return sorted(each.name for each in penny.client.conversations())


@pytest.fixture
def aged(home):
    """In New York, two conversations were last used on 31 May and two on 1 June."""
    home.env["TZ"] = "America/New_York"
    home.set_clock("2020-05-31T23:59:59-04:00")
    home.start("clock")
    for name in ("old", "older", "revived"):
        home.ask(f"about {name}", conversation=name)
    home.set_clock("2020-06-01T00:00:00-04:00")
    for name in ("revived", "new"):
        home.ask(conversation=name)
    return home


def test_several_go_without_a_trace_and_their_turns_stop_and_never_rerun(penny, provider):
    penny.ask("innocent", conversation="kept")
    first = penny.ask(MARKER, conversation="a", request_id="r").accepted.conversation
    provider.script(answer(MARKER, Gate()), answer(MARKER, Gate()))
    running = [penny.begin(MARKER, conversation=name).until(MARKER) for name in "bc"]
    spent = penny.today()[0]
    told = penny.cli("delete", "--yes", "a", "b", first, "c")
    assert told.stderr == "Deleted 3 conversations.\n"
    assert [turn.to_end().ending[0] for turn in running] == ["STOPPED"] * 2
    assert names(penny) == ["kept"]
    assert penny.files_holding(MARKER[1:8]) == []
    assert penny.today()[0] == spent
    assert refusal(penny.ask, MARKER, conversation="a", request_id="r").reason == Reason.NOT_FOUND
    assert len(list(penny.client.search(query="innocent"))) > 0
    penny.ok("doctor")


def test_the_store_is_rewritten_once_and_not_at_all_when_nothing_matches(aged):
    def rewrites():
        return aged.sql("PRAGMA schema_version")[0][0]  # VACUUM adds one to it.

    start = rewrites()
    assert "nothing was deleted" in aged.cli("delete", "--before", "2019-01-01", "--yes").stderr
    assert rewrites() == start
    aged.ok("delete", "old", "older", "new", "--yes")
    assert rewrites() == start + 1


def test_one_wrong_name_or_prefix_deletes_and_stops_nothing(penny, provider):
    whole = penny.ask(conversation="a").accepted.conversation
    provider.script(answer("going", Gate()))
    penny.begin(conversation="b").until("going")
    missing = penny.cli("delete", "a", "b", "typo", "--yes")
    assert missing.returncode == 3
    assert "'typo'" in missing.stderr
    prefix = penny.cli("delete", "b", whole[:5], "--yes")
    assert prefix.returncode == 2
    assert whole in prefix.stderr
    assert {each.name: each.state for each in penny.client.conversations()} == {"a": pb.COMPLETED, "b": pb.RUNNING}


def test_before_goes_by_last_use_and_local_midnight(aged):
    lines = aged.json("delete", "--before", "2020-06-01", "--yes")
    assert [line["deleted"]["name"] for line in lines] == ["old", "older"]
    assert names(aged) == ["new", "revived"]


def test_bad_input_deletes_nothing(aged):
    for words, told in (
        (["--yes"], "either conversations or --before"),
        (["old", "--before", "2020-06-01", "--yes"], "either conversations or --before"),
        (["--before", "", "--yes"], "not a day"),
        (["--before", "0001-01-01", "--yes"], "not a day"),
        (["--before", "2920-06-01", "--yes"], "in the future"),
        (["--before", "2020-06-01"], "Add --yes"),
        (["old", "", "--yes"], "conversation"),
    ):
        result = aged.cli("delete", *words)
        assert result.returncode == 2
        assert told in result.stderr
    for fields in ({}, {"conversations": ["old"], "used_before_ms": 0}, {"previewed": [pb.Conversation()]}):
        assert refusal(aged.client.delete_many, **fields).reason == Reason.INVALID_INPUT
    assert len(names(aged)) == 4


def test_a_terminal_deletes_what_it_listed_and_no_later_match(aged):
    (path := aged.scratch / "old.json").write_text(json.dumps([chatgpt("x", "question", "answer")]))
    with Terminal(aged, "delete", "--before", "2024-01-01") as terminal:
        terminal.wait_for("these 4 conversations for good?")
        assert "2020-05-31 23:59 older (about older; turns: 1)" in terminal.text
        aged.ok("import", path)
        terminal.type("y\r")
        assert terminal.wait() == 0
    (left,) = aged.client.conversations()
    assert left.origin == "chatgpt:x"
    assert len(aged.client.delete_many(used_before_ms=1_704_067_200_000, dry_run=True).results) == 1


@pytest.mark.parametrize("words", [["--before", "2020-06-01"], ["old", "older"], ["old"]])
def test_a_conversation_used_since_the_question_is_not_lost(aged, provider, words):
    with Terminal(aged, "delete", *words) as terminal:
        terminal.wait_for("for good?")
        provider.script(answer("going", Gate()))
        aged.begin(conversation="old").until("going")
        terminal.type("y\r")
        assert terminal.wait() == 3
        assert "'old' has been used since" in terminal.text
    assert len(names(aged)) == 4
    assert aged.status().running_turns == 1


def test_a_turn_that_was_running_at_the_preview_is_stopped(penny, provider):
    provider.script(answer("going", Gate()))
    running = penny.begin(conversation="a").until("going")
    (result,) = penny.client.delete_many(conversations=["a"], dry_run=True).results
    assert result.deleted.state == pb.RUNNING
    penny.client.delete_many(previewed=[result.deleted])
    assert running.to_end().ending[0] == "STOPPED"
    assert names(penny) == []


def test_only_copies_that_survive_are_named(penny):
    penny.ok("-n", "c", "hi")
    penny.ok("pin", "--global", "--turn", "1")
    penny.ok("fork", "--name", "child")
    penny.ok("fork", "child", "--name", "grandchild")
    told = penny.cli("delete", "c", "child", "--yes").stderr
    assert "fork grandchild" in told
    assert "fork child" not in told
    assert "c's turn 1: `penny unpin 1`" in told


def test_all_go_from_a_kept_store_too_even_after_a_crash(penny):
    for name in "ab":
        penny.ask(MARKER, conversation=name)
    penny.ok("backup", path := penny.scratch / "both.db")
    penny.ok("restore", path, "--yes")
    with closing(sqlite3.connect(penny.paths.store)) as reader, ThreadPoolExecutor() as pool:
        reader.executescript("BEGIN; SELECT * FROM turns")  # Keeps the log from being emptied.
        deleting = pool.submit(refusal, penny.client.delete_many, conversations=["a", "b"])
        eventually(lambda: penny.sql("SELECT count(*) FROM turns") == [(0,)])
        penny.kill()
        deleting.result()
        assert any(name.endswith(".kept") for name in penny.files_holding(MARKER))
    assert penny.start().files_holding(MARKER) == []


def test_a_daemon_without_the_call_gets_a_clear_refusal(home):
    server = grpc.server(ThreadPoolExecutor(1))
    server.add_insecure_port(f"unix:{home.paths.socket}")
    server.start()
    try:
        result = home.cli("delete", "a", "b", "--yes")
    finally:
        server.stop(0).wait()
    assert result.returncode == 7
    assert "penny daemon stop" in result.stderr
