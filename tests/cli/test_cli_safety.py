"""The command does not delete, stop, leave behind or leave out anything that its user did not mean."""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.support.home import WAIT_S, read_until
from tests.support.provider import Gate, answer
from tests.support.terminal import Terminal


@contextmanager
def relay(penny, on_marker, marker=b"MARKER"):
    """A socket in front of the daemon's. `on_marker` gets the bytes that first carry the marker, and the way on."""
    path, seen = penny.scratch / "relay.sock", threading.Event()

    def serve(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as daemon:
                    daemon.connect(str(penny.paths.socket))
                    carry(client, daemon)

    def carry(client, daemon):
        while True:
            source = select.select([client, daemon], [], [])[0][0]
            send = (daemon if source is client else client).sendall
            if not (data := source.recv(65536)):
                return
            if marker in data and not seen.is_set():
                seen.set()
                if on_marker(data, send) == "hang up":
                    return
            else:
                send(data)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        yield penny.env | {"PENNY_SOCKET": str(path)}
        listener.shutdown(socket.SHUT_RDWR)


def held_at(gate):
    def hold(data, send):
        gate["reached"].set()
        gate["open"].wait(WAIT_S)
        send(data)

    return hold


@pytest.fixture
def hold():
    gate = {"reached": threading.Event(), "open": threading.Event()}
    yield gate
    gate["open"].set()


def test_delete_takes_a_prefix_only_from_a_person_who_sees_the_match(penny):
    whole = penny.ask("about kettles").accepted.conversation
    for words in (["--yes"], []):
        result = penny.cli("delete", whole[:4], *words, stdin="y\n")
        assert result.returncode == 2
        assert whole in result.stderr
    with Terminal(penny, "delete", whole[:4], "--yes") as terminal:
        assert terminal.wait() == 2
    with Terminal(penny, "delete", whole[:4]) as terminal:
        terminal.wait_for("about kettles")
        terminal.type("y\r")
        assert terminal.wait() == 0
    assert penny.sql("SELECT id FROM conversations") == []


def test_deleting_a_name_twice_spares_the_id_that_it_starts(penny):
    whole = penny.ask().accepted.conversation
    penny.ask(conversation=whole[:4])
    penny.ok("delete", whole[:4], "--yes")
    assert penny.cli("delete", whole[:4], "--yes").returncode == 2
    assert penny.sql("SELECT id FROM conversations") == [(whole,)]
    penny.ok("delete", whole, "--yes")


def test_resolve_takes_a_prefix_only_from_a_person_who_sees_the_match(penny, provider):
    provider.script(answer("a", tokens=None))
    whole = penny.ask().accepted.request_id
    result = penny.cli("budget", "resolve", whole[:6], "--amount", "0", stdin="y\n")
    assert result.returncode == 2
    assert whole in result.stderr
    for reply, code, holds_left in (("n", 1, 1), ("y", 0, 0)):
        with Terminal(penny, "budget", "resolve", whole[:6], "--amount", "0") as terminal:
            terminal.wait_for(whole)
            terminal.type(f"{reply}\r")
            assert terminal.wait() == code
        assert len(penny.budget().unresolved_holds) == holds_left


def test_rename_tells_the_name_that_it_took_away(penny):
    whole = penny.ask(conversation="kitchen").accepted.conversation
    assert "was 'kitchen'" in penny.cli("rename", whole[:4], "garden").stderr


@pytest.mark.parametrize("words", [["hi"], ["retry", "first"]])
def test_ctrl_c_only_leaves_a_turn_that_another_client_started(penny, provider, words):
    penny.ask(request_id="first")
    provider.script(answer("one", gate := Gate(), " two"))
    starter = penny.popen(*words, "--id", "x")
    read_until(starter.stdout, "one")
    follower = penny.popen(*words, "--id", "x")
    read_until(follower.stdout, "one")
    follower.send_signal(signal.SIGINT)
    assert follower.wait(WAIT_S) == 130
    gate.open()
    assert starter.wait(WAIT_S) == 0


@pytest.mark.parametrize(("is_overtaken", "state"), [(True, "COMPLETED"), (False, "STOPPED")])
def test_ctrl_c_before_the_daemon_answers_waits_to_hear_whose_turn_it_is(penny, provider, hold, is_overtaken, state):
    provider.script(answer("one", gate := Gate(), " two"))
    with relay(penny, held_at(hold)) as env:
        asking = penny.popen("--id", "x", "MARKER", env=env)
        assert hold["reached"].wait(WAIT_S)
        if is_overtaken:
            penny.begin("MARKER", request_id="x")
        asking.send_signal(signal.SIGINT)
        hold["open"].set()
        assert asking.wait(WAIT_S) == 130
    gate.open()
    assert penny.replay("x").ending[0] == state


@pytest.mark.parametrize(
    ("words", "is_ours"), [([], True), (["--id", "x"], True), (["--id", "x"], False)], ids=["new", "given", "used"]
)
def test_ctrl_c_after_a_resubmit_stops_only_our_own_turn(penny, provider, words, is_ours):
    provider.script(answer("one", gate := Gate(), " two"))
    if not is_ours:
        penny.begin("MARKER", request_id="x")

    def lose_the_answer(data, send):
        send(data)
        gate.wait_until_reached()
        return "hang up"

    with relay(penny, lose_the_answer) as env:
        asking = penny.popen(*words, "MARKER", env=env)
        read_until(asking.stdout, "one")
        asking.send_signal(signal.SIGINT)
        assert asking.wait(WAIT_S) == 130
    assert penny.status().running_turns == (0 if is_ours else 1)


# The command as it runs on a system that has no files without names.
WITHOUT_TMPFILE = "import os; vars(os).pop('O_TMPFILE', 0); from penny.cli.main import run; run()"


@pytest.mark.parametrize("words", [["export", "-o"], ["backup"]])
@pytest.mark.parametrize(
    ("ending", "has_tmpfile"),
    [(signal.SIGTERM, True), (signal.SIGKILL, True), (signal.SIGTERM, False), (signal.SIGHUP, False)],
)
def test_a_signal_during_a_save_leaves_only_the_old_file(shared, tmp_path, hold, words, ending, has_tmpfile):
    if has_tmpfile and not hasattr(os, "O_TMPFILE"):
        pytest.skip("this system has no O_TMPFILE")
    shared.ask("MARKER")
    (target := tmp_path / "out").write_text("old")
    program = ["-m", "penny"] if has_tmpfile else ["-c", WITHOUT_TMPFILE]
    with relay(shared, held_at(hold)) as env:
        saving = subprocess.Popen([sys.executable, *program, *words, target, "--force"], env=env)
        assert hold["reached"].wait(WAIT_S)
        assert len(list(tmp_path.iterdir())) == (1 if has_tmpfile else 2)
        saving.send_signal(ending)
        assert saving.wait(WAIT_S) == -ending
    (shared.scratch / "relay.sock").unlink()
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


@pytest.mark.parametrize("program", [["-m", "penny"], ["-c", WITHOUT_TMPFILE]], ids=["nameless", "named"])
def test_a_saved_file_is_private_and_can_be_replaced(shared, tmp_path, program):
    target = tmp_path / "out"
    for words in ([], ["--force"]):
        subprocess.run([sys.executable, *program, "export", "-o", target, *words], env=shared.env, check=True)
        assert list(tmp_path.iterdir()) == [target]
        assert target.stat().st_mode & 0o777 == 0o600
        assert "penny_export" in target.read_text()


@pytest.mark.parametrize(
    ("line", "files", "question"),
    [
        ("-f a b c compare", "abc", "compare"),
        ("compare -f a b c", "abc", "compare"),
        ("--file=a b --no-stdin -fc a compare", "abca", "compare"),
        ("-f a b and c", "ab", "and c"),
        ("-f a b folder c", "ab", "folder c"),
        ("-f a b -- c", "ab", "c"),
        ("-f a --no-stdin b", "a", "b"),
        ("-f a fifo", "a", "fifo"),
        (f"-f a {'long' * 100}", "a", "long" * 100),
    ],
    ids=range(9),
)
def test_the_run_of_files_after_f_is_sent_and_named(shared, tmp_path, line, files, question):
    for name in "abc":
        (tmp_path / name).write_text(name.upper())
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "fifo")
    expected = "".join(f"{name}:\n```\n{name.upper()}\n```\n\n" for name in files) + question
    result = shared.cli(*line.split(), cwd=tmp_path)
    assert shared.provider.calls[0].texts == [expected]
    assert result.stderr == (f"penny: including {len(files)} files: {', '.join(files)}.\n" if files != "a" else "")
    assert expected in shared.ok("context", *line.split(), cwd=tmp_path)


def test_piped_text_keeps_its_line_endings(shared):
    diff = "-same\n+same\r\nold mac\rend"
    shared.ok(stdin=diff)
    shared.ok("-f", "-", "Why?", stdin=diff)
    assert [call.texts for call in shared.provider.calls] == [[diff], [f"{diff}\n\nWhy?"]]


@pytest.mark.parametrize("piped", ["sk-one\r\n", "sk-one\r\nlogin: me\r\n", "sk-one\rlogin: me"])
def test_a_key_is_the_first_line_of_a_pipe_whatever_ends_it(penny, provider, piped):
    penny.ok("key", "set", "test", stdin=piped)
    penny.ask()
    assert provider.calls[0].headers["authorization"] == "Bearer sk-one"
