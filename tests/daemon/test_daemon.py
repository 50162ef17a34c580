"""Starting, stopping and dying."""

import signal
import stat
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from penny.errors import Reason
from tests.support.home import PENNYD, eventually, refusal
from tests.support.provider import Gate, answer


def test_after_kill_9_the_text_is_kept_the_hold_unresolved_and_nothing_reruns(penny, provider):
    provider.script(answer("Once upon", Gate()))
    seen = penny.begin("story", request_id="a", conversation="c").until("Once upon")
    penny.restart()
    replayed = penny.ask("story", request_id="a", conversation="c")
    assert replayed.events[:-1] == seen.events
    assert replayed.ending == ("INTERRUPTED", "DAEMON_DIED")
    assert replayed.cost is None
    assert penny.today() == (0, 0, seen.accepted.hold_micros)
    assert len(provider.calls) == 1
    penny.ask("go on", conversation="c")
    assert provider.calls[1].texts == ["story", "Once upon\n\n[This answer was cut short.]", "go on"]


def test_sigterm_refuses_new_turns_lets_quick_ones_finish_and_interrupts_the_rest(penny, provider):
    provider.script(answer("quick", gate := Gate()), answer("slow", Gate()))
    quick, slow = penny.begin().until("quick"), penny.begin().until("slow")
    penny.daemon.send_signal(signal.SIGTERM)
    eventually(lambda: "event=stopping" in penny.paths.log.read_text())
    assert refusal(penny.ask).reason == Reason.SHUTTING_DOWN
    gate.open()
    assert quick.to_end().ending == ("COMPLETED", "")
    assert slow.to_end().ending == ("INTERRUPTED", "DAEMON_SHUTDOWN")
    assert penny.daemon.wait(30) == 0
    assert not penny.paths.socket.exists()


def test_a_second_daemon_exits_and_disturbs_nothing(penny, provider):
    provider.script(answer("one", gate := Gate()))
    running = penny.begin().until("one")
    second = subprocess.run([PENNYD], env=penny.env, capture_output=True, text=True)
    assert second.returncode == 75
    assert "already running" in second.stderr
    gate.open()
    assert running.to_end().ending == ("COMPLETED", "")
    assert penny.json("daemon", "status")[0]["pid"] == penny.daemon.pid


def test_health_and_reflection_are_served(shared):
    with grpc.insecure_channel(f"unix://{shared.paths.socket}") as channel:
        for service in ("", "penny.v1.Assistant"):
            response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert response.status == health_pb2.HealthCheckResponse.SERVING
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert reflected.FindFileContainingSymbol("penny.v1.Assistant").package == "penny.v1"


def test_files_are_private_whatever_the_umask(home):
    home.path.chmod(0o777)
    home.ok("hi", umask=0)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in home.path.glob("penny.*")}
    assert stat.S_IMODE(home.path.stat().st_mode) == 0o700
    assert set(modes.values()) == {0o600}
    assert {"penny.db", "penny.db-wal", "penny.sock", "penny.log"} <= modes.keys()


def test_every_log_line_about_a_turn_has_its_request_id_and_none_of_its_text(penny):
    penny.ask("private question", request_id="abc")
    eventually(lambda: "turn ended" in penny.paths.log.read_text())
    _ready, *lines = penny.paths.log.read_text().splitlines()
    for line in lines:
        assert "request_id=abc" in line
        assert "private" not in line
        assert "Hello" not in line


def test_a_broken_config_refuses_new_turns_while_running_ones_go_on(penny, provider):
    provider.script(answer("one", gate := Gate()))
    running = penny.begin(request_id="a").until("one")
    penny.paths.config.write_text("\n[budget\n")
    error = refusal(penny.ask)
    assert error.reason == Reason.CONFIG_INVALID
    assert str(penny.paths.config) in error.message
    assert "line 2" in error.message
    gate.open()
    assert running.to_end().events == penny.replay("a").events


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_contex_chars": 5}, "[profiles.test] unknown key `max_contex_chars` (did you mean `max_context_chars`?)"),
        ({"limits": {"dayly": 1}}, "[budget] unknown key `dayly`"),
        ({"limits": {"daily": -1}}, "`daily` must be"),
        ({"limits": {"daily": float("nan")}}, "`daily` must be"),
        ({"top": {"default_profile": "gone"}}, "`default_profile` is 'gone'"),
        ({"model": None}, "missing required field `model`"),
        ({"protocol": "smoke"}, "`protocol`"),
        ({"max_output_tokens": "many"}, "`max_output_tokens`"),
        ({"output_price": None}, "needs both"),
        ({"base_url": "localhost:8080"}, "`base_url` must be"),
        ({"extends": "test"}, "form no loop"),
    ],
)
def test_config_mistakes_are_named(shared, settings, words):
    shared.configure(**settings)
    assert words in refusal(shared.ask).message


def test_a_config_saved_on_windows_reads_the_same(shared):
    text = shared.paths.config.read_text() + 'system = """\none\ntwo"""\n'
    shared.paths.config.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert shared.preview().messages[0].text == "one\ntwo"
