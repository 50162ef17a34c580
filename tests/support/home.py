"""A scratch PENNY_HOME, with the real daemon and CLI as child processes."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import tomlkit

from penny.client import Client, PennyError
from penny.client.launcher import is_listening, is_locked
from penny.paths import Paths
from penny.v1 import assistant_pb2 as pb

ROOT = Path(__file__).parents[2]
PENNY, PENNYD = (str(Path(sys.executable).with_name(name)) for name in ("penny", "pennyd"))
WAIT_S = 30


def eventually(condition):
    """For conditions in another process that offer nothing to wait on."""
    deadline = time.monotonic() + WAIT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return result


def program(name):
    """The path of a program that a test needs. CI installs them all, and skips nothing."""
    return shutil.which(name) or _lacking(name)


def refusal(action, *arguments, **options):
    with pytest.raises(PennyError) as caught:
        action(*arguments, **options)
    return caught.value


@dataclass
class Turn:
    events: list

    @property
    def accepted(self):
        return self.events[0].accepted

    @property
    def outcome(self):
        return self.events[-1].outcome

    @property
    def text(self):
        return "".join(event.output.text for event in self.events)

    @property
    def reasoning(self):
        return "".join(event.reasoning.text for event in self.events)

    @property
    def ending(self):
        return pb.State.Name(self.outcome.state), self.outcome.reason

    @property
    def cost(self):
        return self.outcome.cost_micros if self.outcome.HasField("cost_micros") else None


class Following(Turn):
    """A turn that the test reads a little at a time."""

    def __init__(self, stream):
        self._stream = iter(stream)
        self.events = [next(self._stream)]

    def until(self, text):
        while text not in self.text:
            self.events.append(next(self._stream))
        return self

    def to_end(self):
        self.events += self._stream
        return self

    def leave(self):
        self._stream.close()


class Home:
    def __init__(self, provider_url=None):
        # Not pytest's tmp_path, which can be too long for a socket.
        self.scratch = Path(tempfile.mkdtemp(prefix="penny-"))
        self.path = self.scratch / "home"
        self.path.mkdir(mode=0o700)
        self.paths = Paths.of_home(self.path)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("PENNY_", "NO_COLOR"))}
        self.env |= {"PENNY_HOME": str(self.path), "TZ": "UTC"}
        self.provider_url = provider_url
        self.daemon = None
        self.client = Client(self.paths.socket)
        if provider_url:
            self.configure()

    def profile(self, **settings):
        """At these prices an input token costs 1 micro, and an output token 2. None removes a key."""
        base = {"protocol": "openai", "base_url": self.provider_url, "model": "m", "input_price": 1, "output_price": 2}
        return {key: value for key, value in (base | settings).items() if value is not None}

    def configure(self, *, limits=None, others=None, top=None, **settings):
        profiles = {"test": self.profile(**settings), **(others or {})}
        config = {"default_profile": "test", **(top or {}), "budget": limits or {}, "profiles": profiles}
        draft = self.path / "config.new"
        draft.write_text(tomlkit.dumps(config))
        draft.replace(self.paths.config)

    def spawn(self, *rigs, prefix=(), **options):
        """Rigs are named in rigged_daemon.py."""
        command = [sys.executable, "-m", "tests.support.rigged_daemon", *rigs] if rigs else [PENNYD]
        with self.paths.log.open("ab") as log:
            self.paths.log.chmod(0o600)
            self.daemon = subprocess.Popen([*prefix, *command], env=self.env, stderr=log, cwd=ROOT, **options)

    def start(self, *rigs, **options):
        self.spawn(*rigs, **options)
        eventually(lambda: is_listening(self.paths.socket) or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, self.paths.log.read_text()
        self.client = Client(self.paths.socket)
        return self

    def kill(self, signal_number=signal.SIGKILL):
        is_ours = self.daemon and self.daemon.poll() is None
        os.kill(self.daemon.pid if is_ours else self.status().pid, signal_number)
        if is_ours:
            self.daemon.wait(WAIT_S)

    def restart(self, *rigs):
        self.kill()
        return self.start(*rigs)

    def set_clock(self, when):
        """For a daemon with the `clock` rig."""
        (self.scratch / "next").write_text(when)
        (self.scratch / "next").replace(self.scratch / "clock")

    def close(self):
        if self.daemon and self.daemon.poll() is None:
            self.kill()
        if is_locked(self.paths):
            with suppress(PennyError):
                self.kill()
        self.client.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def ask(self, text="hi", **options):
        return Turn(list(self.client.submit(text=text, **options)))

    def begin(self, text="hi", **options):
        return Following(self.client.submit(text=text, **options))

    def replay(self, request_id, after_seq=0):
        return Turn(list(self.client.replay(request_id, after_seq)))

    def preview(self, text="next", **fields):
        return self.client.call(pb.PreviewContextRequest(text=text, **fields), pb.PreviewContextResponse)

    def delete(self, conversation):
        return self.client.call(pb.DeleteConversationRequest(conversation=conversation), pb.DeleteConversationResponse)

    def budget(self):
        return self.client.call(pb.GetBudgetRequest(), pb.Budget)

    def today(self):
        meter = self.budget().daily
        return meter.spent_micros, meter.held_micros, meter.unresolved_micros

    def status(self):
        return self.client.call(pb.GetStatusRequest(), pb.Status)

    def sql(self, query, *values):
        with closing(sqlite3.connect(f"file:{self.paths.store}?mode=ro", uri=True)) as db:
            return db.execute(query, values).fetchall()

    def stored_turns(self):
        """Of every conversation, in the order stored."""
        listed = self.client.pages(pb.ListConversationsRequest(oldest_first=True), pb.ListConversationsResponse)
        requests = [pb.ListTurnsRequest(conversation=each.id) for page in listed for each in page.conversations]
        pages = (page for request in requests for page in self.client.pages(request, pb.ListTurnsResponse))
        return [turn for page in pages for turn in page.turns]

    def files_holding(self, marker):
        files = (path for path in self.path.rglob("*") if path.is_file())
        return sorted(path.name for path in files if marker.lower().encode() in path.read_bytes().lower())

    def popen(self, *words, **options):
        """In its own session, so that it has no controlling terminal wherever the tests run."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([PENNY, *words], start_new_session=True, **({"env": self.env} | pipes | options))

    def cli(self, *words, stdin=None, **options):
        process = self.popen(*words, **({} if stdin is None else {"stdin": subprocess.PIPE}), **options)
        out, err = process.communicate(stdin.encode() if isinstance(stdin, str) else stdin, timeout=100)
        return subprocess.CompletedProcess(words, process.returncode, out.decode(), err.decode())

    def ok(self, *words, **options):
        result = self.cli(*words, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *words):
        return [json.loads(line) for line in self.ok(*words, "--json").splitlines()]


def read_until(pipe, marker):
    seen = b""
    while marker.encode() not in seen:
        more = os.read(pipe.fileno(), 65536)
        assert more, f"the output ended after {seen!r}"
        seen += more
    return seen.decode()


def node_folder():
    """Where the Node packages are, once `npm install --prefix tests/node` has run."""
    folder = ROOT / "tests/node"
    if not (folder / "node_modules").exists():
        _lacking("tests/node/node_modules")
    return folder


def _lacking(what):
    assert not os.environ.get("PENNY_TEST_REQUIRE_TOOLS"), f"{what} is not installed"
    pytest.skip(f"{what} is not installed")
