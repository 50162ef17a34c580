"""History comes in from other programs, and goes out and back unchanged."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from penny.errors import Reason
from tests.support.exports import chatgpt, claude_message, node
from tests.support.home import Home, refusal
from tests.support.provider import Gate, answer, chunk


def stored(penny):
    return [(turn.text, turn.answer) for turn in penny.stored_turns()]


def load(penny, data):
    path = penny.scratch / "conversations.json"
    path.write_text(json.dumps(data))
    return penny.json("import", path)[0]


def test_an_export_restores_exactly(penny, provider):
    provider.script(answer(chunk(reasoning="hm"), "a\u2028\0", "😀\r\n"), answer("cut", finish="length"))
    first = penny.ask("one", conversation="c", system="", request_id="first")
    penny.ask("two", conversation="c")
    penny.ask("", conversation="c", retry=True)
    for words in ("pin -n c tea", "pin --global metric", "fork c"):
        penny.ok(*words.split())
    load(penny, [chatgpt("x", "q", "a")])
    exported = penny.ok("export")
    path = penny.scratch / "all.jsonl"
    path.write_bytes(("\ufeff\n" + exported.replace("\n", "\r\n\r\n")).encode())
    with closing(Home(provider.url)) as other:
        assert "Imported 3 conversations and 7 turns" in other.start().ok("import", path)
        assert "0 conversations and 0 turns; 3 already here" in other.ok("import", path)
        assert other.ok("export") == exported
        assert other.preview(conversation="c").messages == penny.preview(conversation="c").messages
        assert other.ask("one", conversation="c", system="", request_id="first").events == first.events
        assert refusal(other.ask, request_id="first").reason == Reason.REQUEST_CONFLICT
        assert other.today() == (0, 0, 0)
        assert len(provider.calls) == 3
        assert load(other, [chatgpt("x", "q", "a")])["turns"] == 0
    assert "## You\n\ntwo\n\n## Assistant (m)\n\ncut\n\n*[truncated" in penny.ok("export", "c", "--format", "markdown")


def test_a_damaged_line_costs_only_the_rest_of_its_conversation(penny):
    for name in "abc":
        penny.ask(name, conversation=name)
    lines = penny.ok("export").splitlines()
    for name in "abc":
        penny.delete(name)
    lines[3] = lines[3][:20]
    path = penny.scratch / "all.jsonl"
    path.write_text("\n".join(lines))
    assert "skipped line 4" in penny.cli("import", path).stderr
    assert [text for text, _ in stored(penny)] == ["a", "c"]


def test_chatgpt_takes_the_branch_that_was_shown(penny, provider):
    tree = chatgpt("tree") | {"current_node": "end", "default_model_slug": "gpt-4o"}
    tree["mapping"] |= {
        "system": node("0", "system", "rules"),
        "profile": node("system", "user", "about me", kind="user_editable_context"),
        "hidden": node("profile", "user", "hidden", metadata={"is_visually_hidden_from_conversation": True}),
        "ask": node(
            "hidden", "user", {"content_type": "audio_transcription", "text": "spoken \ud83d"}, kind="multimodal_text"
        ),
        "abandoned": node("ask", "assistant", "abandoned"),
        "thought": node("ask", "assistant", kind="thoughts"),
        "call": node("thought", "assistant", "search()", kind="code", recipient="web"),
        "end": node("call", "assistant", 'the \ue200entity\ue202["thing", "kettle"]\ue201\ue200cite\ue202turn0\ue201'),
    }
    loop = {"title": "Loop", "current_node": "a", "mapping": {"a": node("a", "user", "x")}}
    path = penny.scratch / "export.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("x/conversations-000.json", json.dumps([loop, tree, {"title": "Bad", "mapping": []}]))
        zipped.writestr(
            "x/Conversations-001.JSON", "\ufeff" + json.dumps([chatgpt("empty"), chatgpt("open", "q")], indent=1)
        )
    (report,) = penny.json("import", path)
    assert [each["what"] for each in report["skipped"]] == ["Loop", "Bad", "A chat"]
    assert stored(penny) == [("spoken \ufffd", "the kettle"), ("q", "")]
    (hit,) = penny.json("search", "kettle")[0]["hits"]
    penny.ask("more", conversation=hit["conversation"]["id"])
    assert provider.calls[0].texts == ["spoken \ufffd", "the kettle", "more"]


def test_a_newer_export_adds_only_what_is_new_and_never_mixes_with_local_turns(penny):
    long = [f"{n} " * 2000 for n in range(80)]
    assert load(penny, [chatgpt("a", *long[:40]), chatgpt("b", "q", "a")])["turns"] == 21
    penny.ask("local", conversation=penny.sql("SELECT id FROM conversations ORDER BY key")[1][0])
    report = load(penny, [chatgpt("a", *long), chatgpt("b", "q", "a", "q2", "a2", "q3", "a3")])
    assert report["turns"] == 20
    assert report["conversations"] == 0
    assert "turn 2 differs" in report["skipped"][0]["why"]


def test_claude_flat_and_branched(penny):
    blocks = [
        {"type": "thinking", "thinking": "hm"},
        {"type": "tool_use", "id": None, "input": {"content": "code"}},
        {"type": "text", "text": "kept"},
    ]
    branched = [
        claude_message("1", "root", "human", "ask", attachments=[{"file_name": "a.txt", "extracted_content": "x"}]),
        claude_message("3", "1", "assistant", "", content=blocks, created_at="2026-01-02T00:00:00Z"),
        claude_message("2", "1", "assistant", "abandoned", created_at="2026-01-01T00:00:00Z"),
    ]
    flat = [{"sender": who, "text": text} for who, text in (("human", "a"), ("human", "b"), ("assistant", "c"))]
    load(penny, [{"uuid": "x", "name": "", "chat_messages": branched}, {"uuid": "y", "chat_messages": flat}])
    load(penny, {"uuid": "z", "chat_messages": branched, "current_leaf_message_uuid": "2"})
    asked = "a.txt:\n```\nx\n```\n\nask"
    assert stored(penny) == [(asked, "artifact:\n```\ncode\n```\n\nkept"), ("a\n\nb", "c"), (asked, "abandoned")]


def test_llm_logs_of_both_generations(penny):
    path = penny.scratch / "logs #1.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript((Path(__file__).parents[1] / "samples/llm_logs.sql").read_text())
    assert "3 conversations and 6 turns" in penny.ok("import", path)
    assert "0 conversations and 0 turns" in penny.ok("import", path)
    note = "The gate code is 4471.\n\n"
    assert [text for text, _ in stored(penny)] == [
        *("What is the capital of France?", "And of Italy?"),
        *(f"{note}What is the code?", "Say it again."),
        *(f"{note}Name a colour.", "Name another."),
    ]
    assert penny.sql("SELECT system FROM conversations") == [("Be brief.",), (None,), ("Be kind.",)]
    assert penny.sql("SELECT DISTINCT model, created_ms > 0, answer_chars > 0 FROM turns") == [("smol", 1, 1)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an export"),
        (b"PK\x03\x04", "zip"),
        ("[]".encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"penny_export": 3}', "newer Penny"),
        (b"[1]", "neither"),
        (b"SQLite format 3\0" + bytes(100), "not a database"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_export_is_refused_with_its_cause(shared, content, cause):
    (path := shared.scratch / "file").write_bytes(content)
    result = shared.cli("import", path)
    assert result.returncode == 2, result.stderr
    assert cause in result.stderr, result.stderr


def test_a_file_cut_short_keeps_what_came_before_and_a_turn_runs_meanwhile(penny, provider):
    provider.script(answer("a", gate := Gate(), "b"))
    running = penny.begin().until("a")
    (path := penny.scratch / "cut.json").write_text(json.dumps([chatgpt("a", "q", "a"), chatgpt("b", "q", "a")])[:-30])
    result = penny.cli("import", path)
    assert result.returncode == 2
    assert "cut short" in result.stderr
    assert "1 conversation " in result.stdout
    gate.open()
    assert running.to_end().text == "ab"
