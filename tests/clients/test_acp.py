"""`penny acp`, driven by the protocol's official TypeScript client."""

import json
import subprocess
from contextlib import closing

import pytest

from tests.support.home import PENNY, node_folder, program
from tests.support.provider import Gate, answer, chunk, http_error

PLACE = {"cwd": "/", "mcpServers": []}


class Editor:
    def __init__(self, home):
        command = [program("node"), node_folder() / "editor.mjs", PENNY]
        self.process = subprocess.Popen(command, env=home.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.lines = []
        assert self.call("initialize", protocolVersion=1)["agentCapabilities"]["loadSession"]

    def close(self):
        self.process.stdin.close()
        self.process.wait()

    def send(self, method, **params):
        print(json.dumps({"method": method, "params": params}), file=self.process.stdin, flush=True)

    def until(self, condition):
        while not (found := condition()):
            self.lines.append(json.loads(self.process.stdout.readline()))
        return found

    def result(self, method):
        line = self.until(lambda: next((line for line in self.lines if line.get("method") == method), None))
        self.lines.remove(line)
        return line.get("error") or line["result"]

    def call(self, method, **params):
        self.send(method, **params)
        return self.result(method)

    def new(self):
        return self.call("session/new", **PLACE)["sessionId"]

    def prompt(self, session, *blocks):
        content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        self.send("session/prompt", sessionId=session, prompt=content)

    def ask(self, session, *blocks):
        self.prompt(session, *blocks)
        return self.result("session/prompt")

    def updates(self, kind):
        return [line["update"] for line in self.lines if line.get("update", {}).get("sessionUpdate") == kind]

    def text(self, kind="agent_message"):
        return "".join(update["content"]["text"] for update in self.updates(f"{kind}_chunk"))

    def wait_for(self, text):
        self.until(lambda: self.text() == text)


@pytest.fixture
def editor(penny):
    with closing(Editor(penny)) as started:
        yield started


def test_a_prompt_with_resources_reasoning_usage_and_a_chosen_profile(penny, provider, editor):
    penny.configure(others={"other": penny.profile(model="second")})
    provider.script(answer(chunk(reasoning="hm"), "one"), answer("two", finish="length"))
    (linked := penny.scratch / "a b.txt").write_bytes(b"\xef\xbb\xbflinked\r\n")
    session = editor.new()
    assert penny.sql("SELECT count(*) FROM conversations") == [(0,)]
    embedded = {"type": "resource", "resource": {"uri": "file:///x.py", "text": "embedded"}}
    link = {"type": "resource_link", "uri": linked.as_uri() + "#L1", "name": "a b.txt"}
    assert editor.ask(session, "Compare ", embedded, " and ", link) == {"stopReason": "end_turn"}
    assert provider.calls[0].texts == [
        f"/x.py:\n```\nembedded\n```\n\n{linked}#L1:\n```\nlinked\n```\n\nCompare /x.py and {linked}#L1"
    ]
    chosen = editor.call("session/set_config_option", sessionId=session, configId="profile", value="other")
    assert chosen["configOptions"][0]["currentValue"] == "other"
    assert editor.ask(session, "more") == {"stopReason": "max_tokens"}
    assert editor.text() == "onetwo"
    assert editor.text("agent_thought") == "hm"
    assert provider.calls[1].body["model"] == "second"
    assert [update["used"] for update in editor.updates("usage_update")] == [15, 15]
    assert [update["cost"]["amount"] for update in editor.updates("usage_update")] == [0.00002, 0.00004]
    assert "two" in penny.ok("show", session)
    assert penny.cli("-c", "hi").returncode == 3


def test_load_replays_before_it_returns_and_cancel_is_stop(penny, provider, editor):
    provider.script(answer("earlier"), answer(" going", Gate()))
    penny.ask("from a terminal")
    (listed,) = editor.call("session/list")["sessions"]
    session = listed["sessionId"]
    editor.call("session/load", sessionId=session, **PLACE)
    assert listed["title"] == "from a terminal"
    assert editor.text("user_message") == "from a terminal"
    assert editor.text() == "earlier"
    editor.prompt(session, "more")
    editor.wait_for("earlier going")
    editor.call("session/load", sessionId=session, **PLACE)
    editor.send("session/cancel", sessionId=session)
    assert editor.result("session/prompt") == {"stopReason": "cancelled"}
    assert provider.calls[1].was_abandoned()


def test_a_cancel_that_overtakes_its_prompt_still_stops_it(penny, provider, editor):
    provider.script(answer(Gate()))
    session = editor.new()
    editor.prompt(session, "hi")
    editor.send("session/cancel", sessionId=session)
    assert editor.result("session/prompt") == {"stopReason": "cancelled"}
    assert penny.status().running_turns == 0


@pytest.mark.parametrize(("ending", "status"), [("kill", "SIGKILL"), ("close", 0)])
def test_a_bridge_that_ends_mid_answer_only_detaches(penny, provider, editor, ending, status):
    provider.script(answer("one", gate := Gate(), " two"))
    editor.prompt(session := editor.new(), "hi")
    editor.wait_for("one")
    editor.send(ending)
    editor.until(lambda: {"exit": status} in editor.lines)
    with closing(Editor(penny)) as reopened:
        reopened.call("session/load", sessionId=session, **PLACE)
        assert reopened.text() == "one"
        gate.open()
        reopened.until(lambda: reopened.updates("usage_update"))
        assert reopened.text() == "one two"
        assert len(provider.calls) == 1


def test_refusals_and_failures_are_readable(penny, provider, editor):
    session = editor.new()
    penny.configure(limits={"daily": 0})
    assert "daily budget of $0.00" in editor.ask(session, "hi")
    assert "only text" in editor.ask(session, {"type": "image", "data": "", "mimeType": "image/png"})
    penny.configure()
    provider.script(http_error(401))
    assert "penny key set" in editor.ask(session, "hi")
    penny.delete(session)
    assert "no conversation" in editor.ask(session, "hi")
    assert "no conversation" in editor.call("session/load", sessionId=session, **PLACE)


def test_the_picker_holds_another_model_that_a_conversation_used(penny, editor):
    penny.configure(preset="vllm", input_price=0, output_price=0)
    session = penny.ask(profile="test:other").accepted.conversation
    [picker] = editor.call("session/load", sessionId=session, **PLACE)["configOptions"]
    assert picker["currentValue"] == "test:other"
    assert "test:other" in [option["value"] for option in picker["options"]]
