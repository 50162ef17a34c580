"""The `penny` command, as a script meets it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.home import read_until
from tests.support.provider import Gate, Reply, answer, chunk, http_error


def test_standard_output_is_the_answer_alone_byte_for_byte(shared):
    shared.provider.script(answer(chunk(reasoning="hm"), "a\r\n\x1b[1m", "😀"), answer("ends\n"))
    result = shared.cli("one", "two", env=shared.env | {"LC_ALL": "C"})
    assert result.stdout == "a\r\n\x1b[1m😀\n"
    assert result.stderr == ""
    assert result.returncode == 0
    assert shared.ok("again") == "ends\n"
    assert shared.provider.calls[0].texts == ["one two"]


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (answer("a", finish="length"), 6, "truncated"),
        (Reply([chunk("a")]), 1, "failed"),
        (http_error(500, "boom"), 1, "boom"),
    ],
)
def test_the_exit_code_says_how_the_turn_ended(shared, reply, code, words):
    shared.provider.script(reply)
    for result in (shared.cli("hi"), shared.cli("replay")):
        assert result.returncode == code
        assert words in result.stderr


def test_refusals_have_their_exit_codes(shared):
    assert shared.cli("-m", "nope", "hi").returncode == 3
    assert shared.cli("replay", "nothing").returncode == 3
    assert shared.cli("-c", "-n", "x", "hi").returncode == 2
    assert shared.cli("hi", env=shared.env | {"PENNY_SOCKET": str(shared.scratch / "none")}).returncode == 7
    shared.paths.config.write_text("oops = 1")
    assert shared.cli("hi").returncode == 2


def test_kill_9_then_replay_then_the_same_id(home, provider):
    provider.script(answer("Once upon", Gate()))
    asking = home.popen("--id", "story", "Tell one")
    read_until(asking.stdout, "Once upon")
    home.kill()
    assert asking.wait(30) == 5
    for words in (["replay"], ["--id", "story", "Tell one"]):
        result = home.cli(*words)
        assert result.stdout == "Once upon\n"
        assert result.returncode == 5
    assert "replaying" in result.stderr
    assert home.cli("--id", "story", "Tell two").returncode == 4
    assert len(provider.calls) == 1


def test_continue_means_the_conversation_last_used_with_its_profile(penny, provider):
    penny.configure(others={"other": penny.profile(model="second")})
    assert penny.cli("-c", "hi").returncode == 3
    assert "new conversation named 'A'" in penny.cli("-n", "A", "-m", "other", "a1").stderr
    penny.ok("-n", "B", "b1")
    assert penny.cli("-n", "A", "a2").stderr == ""
    penny.ask("an editor's turn")
    accepted = penny.json("-c", "--id", "x", "a3")[0]["accepted"]
    assert provider.calls[-1].texts[::2] == ["a1", "a2", "a3"]
    assert accepted["model"] == "second"
    penny.ok("-n", "B", "b2")
    assert penny.json("-c", "--id", "x", "a3")[0]["accepted"] == accepted


def test_json_has_snake_case_zero_values_and_plain_numbers(shared):
    first, *_, last = shared.json("hi")
    assert first["seq"] == 1
    assert first["accepted"]["summarized_turns"] == 0
    assert last["outcome"]["state"] == "COMPLETED"
    assert last["outcome"]["reason"] == ""
    assert last["outcome"]["cost_micros"] == 20
    assert shared.json("replay", "--after", str(last["seq"] - 1)) == [last]
    assert shared.json("replay", "--after", str(last["seq"])) == []
    assert shared.json("budget")[0]["daily"]["limit_micros"] == 5_000_000
    shared.provider.script(answer("a", tokens=None))
    assert not {"cost_micros", "usage"} & shared.json("hi")[-1]["outcome"].keys()


def test_only_generated_ids_match_by_prefix(shared):
    generated = shared.ask().accepted.request_id
    shared.ask(request_id="cafe-10")
    assert shared.json("stop", generated[:8])[0]["request_id"] == generated
    assert shared.cli("replay", "cafe-1").returncode == 3


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("stauts", "penny daemon status"),
        ("status", "penny daemon status"),
        ("repaly", "penny replay"),
        ("Budget", "penny budget"),
        ("deamon stop", "penny daemon stop"),
        ("stop the war", "penny ask"),
        ("lsit", "penny list"),
        ("daemon stauts", "penny daemon status"),
        ("--json show it", "penny show it"),
        ("-c retry", "penny retry"),
        ("what does wc -c do", "Quote a question"),
        ("pin the tail on the donkey", "penny ask"),
        ("pin list", "--list"),
        ("budget for a wedding", "penny ask"),
    ],
)
def test_a_mistyped_command_is_not_sent_to_the_model(home, words, meant):
    result = home.cli(*words.split())
    assert result.returncode == 2
    assert meant in result.stderr
    assert not home.paths.store.exists()


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("hi", "hi"),
        ("hello", "hello"),
        ("ask stauts", "stauts"),
        ("ask a --raw -- -c stop", "a -c stop"),
        ("ping", "ping"),
    ],
)
def test_other_words_are_questions(shared, words, text):
    shared.ok(*words.split())
    assert shared.provider.calls[0].texts == [text]


@pytest.mark.parametrize(("words", "stdin"), [([" "], None), ([], " \n"), ([b"\xff"], None), (["hi"], b"\xff\xfe")])
def test_blank_or_undecodable_input_is_a_usage_error(home, words, stdin):
    result = home.cli(*words, stdin=stdin)
    assert result.returncode == 2
    assert result.stderr.startswith("penny: ")


def test_piped_input_joins_the_arguments(shared):
    shared.ok("Explain", stdin="\ufeffline one\r\nline two\r\n")
    shared.ok(stdin="alone\n")
    shared.ok("--no-stdin", "only this", stdin="")
    assert [call.texts[0] for call in shared.provider.calls] == [
        "line one\r\nline two\r\n\nExplain",
        "alone\n",
        "only this",
    ]


def test_files_and_a_pipe_come_before_the_question_in_a_preview_as_in_a_turn(shared):
    (shared.scratch / "a.md").write_text("```\ncode\n```\n")
    (shared.scratch / "empty").write_text("")
    words, options = ["-f", "a.md", "-f", "empty", "Why?"], {"stdin": "piped\n", "cwd": shared.scratch}
    expected = "a.md:\n````\n```\ncode\n```\n````\n\nempty:\n```\n\n```\n\npiped\n\nWhy?"
    shared.ok(*words, **options)
    assert shared.provider.calls[0].texts == [expected]
    assert json.loads(shared.ok("context", "--json", *words, **options))["messages"][-1]["text"] == expected


def test_a_blank_pipe_is_the_same_request_as_none(shared):
    shared.ok("--id", "blank-pipe", "--no-stdin", "hi")
    assert "replaying" in shared.cli("--id", "blank-pipe", "hi", stdin=" \n").stderr


def test_a_silent_pipe_is_announced_and_still_read(shared):
    asking = shared.popen("Explain", stdin=subprocess.PIPE)
    read_until(asking.stderr, "--no-stdin")
    assert asking.communicate(b"late")[0] == b"Hello there.\n"
    assert shared.provider.calls[0].texts == ["late\n\nExplain"]


def test_ctrl_c_stops_our_turn_but_only_leaves_a_replay(penny, provider):
    provider.script(answer("one", Gate()))
    asking = penny.popen("hi")
    read_until(asking.stdout, "one")
    replaying = penny.popen("replay")
    read_until(replaying.stdout, "one")
    replaying.send_signal(signal.SIGINT)
    assert replaying.wait(30) == 130
    assert penny.status().running_turns == 1
    asking.send_signal(signal.SIGINT)
    assert asking.wait(30) == 130
    assert provider.calls[0].was_abandoned()
    assert penny.cli("replay").returncode == 5


def test_a_closed_pipe_is_quiet_and_the_turn_goes_on(shared):
    shared.provider.script(answer("one", gate := Gate(), " two"))
    asking = shared.popen("hi")
    read_until(asking.stdout, "one")
    asking.stdout.close()
    gate.open()
    assert asking.wait(30) == 141
    assert asking.stderr.read() == b""
    assert shared.ok("replay") == "one two\n"


def test_racing_clients_start_one_daemon_that_inherits_nothing(home):
    clients = [home.popen(f"question {n}", cwd=home.scratch, env=home.env | {"PENNY_HOME": "home"}) for n in range(6)]
    assert [client.communicate(timeout=60) for client in clients] == [(b"Hello there.\n", b"")] * 6
    assert home.paths.log.read_text().count("event=ready") == 1
    pid = home.status().pid
    assert os.getsid(pid) == pid
    if sys.platform == "linux":
        assert Path(f"/proc/{pid}/cwd").resolve() == Path("/")


def test_daemon_commands(home):
    assert home.cli("daemon", "status").returncode == 7
    home.ok("daemon", "stop")
    home.ok("daemon", "start")
    assert "running" in home.ok("daemon", "status")
    home.ok("daemon", "stop")
    assert home.cli("daemon", "status").returncode == 7
    assert "event=stopped" in home.ok("daemon", "logs")


def test_a_daemon_that_cannot_start_says_why(home):
    home.paths.socket.write_text("someone's notes")
    result = home.cli("hi")
    assert result.returncode == 7
    assert "is not a socket" in result.stderr
    assert home.paths.socket.read_text() == "someone's notes"


def test_cron_finds_the_terminals_daemon_in_the_xdg_folders(home):
    user = home.scratch / "a b%41"
    (user / ".config/penny").mkdir(parents=True)
    home.paths.config.rename(user / ".config/penny/config.toml")
    cron = {"HOME": str(user), "PATH": os.defpath}
    try:
        assert home.ok("hi", env=cron | {"XDG_RUNTIME_DIR": str(home.scratch)}) == "Hello there.\n"
        assert str(user / ".local/share/penny/penny.sock") in home.ok("daemon", "status", env=cron)
    finally:
        home.ok("daemon", "stop", env=cron)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_other_users_cannot_read_the_question_in_the_list_of_processes(shared):
    shared.provider.script(answer("one", gate := Gate()))
    asking = shared.popen("a private question")
    read_until(asking.stdout, "one")
    assert Path(f"/proc/{asking.pid}/cmdline").read_bytes().strip(b"\0 ") == b"penny"
    gate.open()
    asking.communicate()
