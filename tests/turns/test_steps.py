"""A turn is stored as steps and parts, and prepared outside the store's writer."""

import json
import sqlite3
from contextlib import closing

import pytest

from penny.errors import Reason
from penny.store import turns
from penny.v1 import assistant_pb2 as pb
from tests.support.home import eventually, refusal
from tests.support.provider import answer

ENDLESS_CHECK = json.dumps({"type": "string", "pattern": "^(a+)+$"}), json.dumps("a" * 60 + "!")


def submit(penny, text, *attachments, **fields):
    named = [pb.Attachment(name=name, text=body) for name, body in attachments]
    request = pb.SubmitRequest(**{"request_id": "r", "text": text, "attachments": named} | fields)
    return list(penny.client.stream(request, pb.Event))


@pytest.mark.parametrize(("end", "state"), [("stop", "STOPPED"), ("crash", "INTERRUPTED")])
def test_a_turn_that_ends_during_its_check_keeps_its_text_and_its_settled_cost(penny, provider, end, state):
    schema, text = ENDLESS_CHECK
    provider.script(answer(text))
    penny.begin(request_id="r", json_schema=schema, conversation="c").until(text)
    eventually(lambda: penny.sql("SELECT action FROM steps WHERE outcome IS NULL") == [("check_answer",)])
    penny.client.stop("r") if end == "stop" else penny.restart()
    turn = penny.replay("r")
    assert turn.ending[0] == state
    assert turn.text == text
    assert penny.today() == (20, 0, 0)
    assert penny.preview(conversation="c").recent_turns == 1
    assert len(provider.calls) == 1


@pytest.mark.parametrize(
    ("text", "attachments", "title"),
    [
        ("Review this", [("a.py", "x = 1\n"), ("-", "diff --git\n")], "Review this"),
        ("", [("-", "Why is the sky blue?\n")], "Why is the sky blue?"),
        ("", [("a.py", "x = 1\n")], "a.py"),
    ],
)
def test_a_conversation_is_titled_by_its_question(penny, text, attachments, title):
    submit(penny, text, *attachments)
    assert penny.json("list")[0]["conversations"][0]["title"] == title


def test_attachments_survive_a_retry_a_fork_and_an_export(penny, provider):
    submit(penny, "Explain", ("a.py", "kettle = 1\n"), conversation="c")
    penny.ask("", retry_of="r")
    assert [call.texts for call in provider.calls] == [["a.py:\n```\nkettle = 1\n```\n\nExplain"]] * 2
    penny.ok("fork", "c")
    penny.ok("export", "c", "-o", path := penny.scratch / "c.jsonl")
    penny.delete("c")
    penny.ok("import", path)
    question = pb.Question(text="Explain", attachments=[pb.Attachment(name="a.py", text="kettle = 1\n")])
    assert [turn.question for turn in penny.stored_turns()] == [question] * 4
    assert len(penny.json("search", "kettle")[0]["hits"]) == 4


def test_input_history_has_what_was_typed_alone(penny):
    submit(penny, "Explain", ("a.py", "x = 1\n"))
    assert penny.client.call(pb.ListPromptsRequest(), pb.ListPromptsResponse).texts == ["Explain"]


def test_another_attachment_under_a_known_id_is_a_conflict(penny):
    first = submit(penny, "Explain", ("a.py", "x = 1\n"))
    assert submit(penny, "Explain", ("a.py", "x = 1\n")) == first
    assert refusal(submit, penny, "Explain", ("a.py", "x = 2\n")).reason == Reason.REQUEST_CONFLICT
    assert refusal(submit, penny, "Explain", ("", "x"), request_id="new").reason == Reason.INVALID_INPUT


def test_a_turn_whose_conversation_moved_on_while_it_was_prepared_is_prepared_again(penny, provider):
    waiting, go = penny.scratch / "waiting", penny.scratch / "go"
    slow = penny.profile(api_key_command=f"touch {waiting}; until [ -e {go} ]; do sleep 0.01; done; echo k")
    penny.configure(others={"slow": slow})
    late = penny.popen("-n", "c", "-m", "slow", "second")
    eventually(waiting.exists)
    penny.ask("first", conversation="c")
    go.touch()
    assert late.wait(30) == 0
    assert provider.calls[1].texts == ["first", "Hello there.", "second"]


def test_a_long_text_is_indexed_whole_and_once_though_a_crash_falls_in_between(penny):
    penny.configure(max_context_chars=4_000_000, limits={"per_turn": 5})
    penny.ask("".join(f"Line {number} of the log says nothing.\n" for number in range(90_000)))
    eventually(lambda: penny.sql("SELECT count(*) FROM passages")[0][0])
    penny.restart()
    for number in (77, 45_001, 89_999):
        assert len(penny.json("search", str(number))[0]["hits"]) == 1
    with closing(sqlite3.connect(penny.paths.store)) as db:
        db.execute("INSERT INTO words (words) VALUES ('integrity-check')")
    assert penny.sql("SELECT count(*) - count(DISTINCT from_assistant || ' ' || start) FROM passages") == [(0,)]


LONG = "zqxjkvmarker 会议\0" * 90_000


def test_a_text_too_long_for_one_commit_is_whole_after_a_fork_and_an_import(penny, provider):
    penny.configure(max_context_chars=4_000_000, max_output_chars=4_000_000, limits={"per_turn": 5})
    provider.script(answer(LONG))
    submit(penny, "Explain", ("a.txt", LONG), ("a.txt", "the same name"), conversation="c")
    penny.ask("short", conversation="c")
    penny.ok("fork", "c")
    penny.ok("export", "c", "-o", path := penny.scratch / "c.jsonl")
    penny.delete("c")
    penny.ok("import", path)
    forked, _, imported, _ = penny.stored_turns()
    for turn in (forked, imported):
        assert [each.text for each in turn.question.attachments] == [LONG, "the same name"]
        assert turn.answer == LONG


def test_a_long_turn_that_is_refused_leaves_no_rows(penny):
    penny.configure(max_context_chars=4_000_000, limits={"per_turn": 0.1})
    assert refusal(penny.ask, LONG).reason == Reason.BUDGET_EXCEEDED
    assert penny.sql("SELECT key FROM parts UNION SELECT key FROM reserved_turns") == []


def test_a_long_turn_that_a_crash_cut_off_leaves_no_trace(home):
    home.configure(max_context_chars=4_000_000, limits={"per_turn": 5})
    refusal(home.start("die_writing_ahead").ask, LONG, request_id="r")
    home.daemon.wait(30)
    assert home.start().files_holding("zqxjkvmarker") == []
    assert home.ask(request_id="r").ending[0] == "COMPLETED"


@pytest.mark.parametrize(
    "read",
    [
        lambda db: turns.questions_before(db, 2**40, 100, 1),
        lambda db: list(turns.dialogue(db, "conversation = 1 ORDER BY number")),
    ],
)
def test_reading_one_conversation_does_no_work_for_the_others(penny, read):
    def instructions():
        counted = []
        with closing(sqlite3.connect(penny.path / "penny.db")) as db:
            db.execute("SELECT 1 FROM turns")
            db.set_progress_handler(lambda: counted.append(1), 1)
            assert read(db)
        return len(counted)

    penny.ask()
    penny.ask()
    with_few = instructions()
    for _ in range(10):
        penny.ask()
    assert instructions() == with_few
