"""Another model, options and a cost for one turn, and the way out of a budget refusal."""

import shlex
import subprocess
from pathlib import Path

import pytest

from penny.client import calls
from tests.support.home import PENNY, refusal
from tests.support.provider import Gate, answer
from tests.support.terminal import Terminal

TIGHT = {"per_turn": 0.000001}


def stop_turns(penny, provider, count):
    """Then the daily limit is what they hold."""
    for _ in range(count):
        provider.script(answer("Begun", Gate()))
        penny.client.stop(penny.begin().until("Begun").accepted.request_id)
    return {"daily": penny.today()[2] / 1e6}


def test_options_reach_the_provider_and_llm_s_spelling_sends_nothing(shared):
    assert "`-o temperature=0`" in shared.cli("-o", "temperature", "0", "hi").stderr
    assert shared.provider.calls == []
    shared.ok("--model", "test", "-o", "temperature=0", "hi")
    assert shared.provider.calls[0].body["temperature"] == 0


def test_the_footer_names_a_model_that_is_not_the_profile_s_own(shared):
    shared.configure(preset="vllm", input_price=0, output_price=0)
    with Terminal(shared, "-m", "test:other", "hi") as terminal:
        assert terminal.wait() == 0
        assert terminal.text.splitlines()[-1].startswith("test:other · ")


@pytest.mark.parametrize("field", [{"options": ["temperature=0"]}, {"max_cost_micros": 0}])
def test_a_daemon_of_another_version_gets_no_field_that_it_may_drop(shared, monkeypatch, field):
    monkeypatch.setattr(calls, "__version__", "9")
    monkeypatch.setattr(shared.client, "_warn", None)
    assert "nothing was sent" in refusal(shared.ask, **field).message
    assert "nothing was sent" in refusal(shared.client.set_limits, daily_micros=1, profile="test").message
    assert shared.provider.calls == []


def test_one_key_closes_stopped_turns_and_passes_per_turn(penny, provider):
    penny.configure(limits=stop_turns(penny, provider, 3) | TIGHT)
    with Terminal(penny, "--id", "r", "hi", columns=250) as terminal:
        terminal.wait_for("Close 3 stopped turns at an estimated $")
        terminal.wait_for("for this one turn, and send? [y/N]")
        terminal.type("y")
        assert terminal.wait() == 0
    assert penny.replay("r").text == "Hello there."
    assert penny.today()[2] == 0


@pytest.mark.parametrize("key", ["n", "\r", "\x03"])
def test_type_ahead_is_no_answer_and_any_other_key_declines(shared, key):
    shared.configure(limits=TIGHT)
    with Terminal(shared, "hi", columns=250) as terminal:
        terminal.type("y\ry")
        terminal.wait_for("[y/N]")
        terminal.type(key)
        assert terminal.wait() == 3
    assert shared.provider.calls == []


def test_the_offer_is_made_after_a_pipe(shared):
    shared.configure(limits=TIGHT)
    with Terminal(shared, "-c", f"echo piped | {PENNY} hi", program="sh", columns=250) as terminal:
        terminal.wait_for("[y/N]")
        terminal.type("y")
        assert terminal.wait() == 0
    assert "piped" in shared.provider.calls[0].texts[-1]


@pytest.mark.parametrize("line", ["{} ask --no-stdin hi", "{} hi 2>/dev/null", "set -m; {} hi </dev/null & wait $!"])
def test_a_script_on_a_terminal_never_waits(shared, line):
    shared.configure(limits=TIGHT)
    with Terminal(shared, "-c", line.format(PENNY), program="bash") as terminal:
        assert terminal.wait() == 3


def test_chat_offers_it_for_one_turn_at_a_time(shared):
    shared.configure(limits=TIGHT)
    with Terminal(shared, "chat", rows=50, columns=250) as chat:
        chat.enter("hi")
        chat.wait_for("[y/N]")
        chat.type("y")
        chat.wait_for("Hello there.")
        chat.enter("more")
        chat.wait_for("[y/N]", 2)
        chat.type("n")
        chat.enter("/retry")
        chat.wait_for("[y/N]", 3)
    assert len(shared.provider.calls) == 1


def test_a_script_s_command_works_as_printed(penny, provider):
    penny.configure(limits=stop_turns(penny, provider, 3))
    refused = penny.cli("--max-cost", "0.000001", "--", "it's $HOME --max-cost")
    assert refused.returncode == 3
    env = penny.env | {"PATH": str(Path(PENNY).parent)}
    subprocess.run(refused.stderr.splitlines()[-1], shell=True, env=env, stdin=subprocess.DEVNULL, check=True)
    assert provider.calls[-1].texts[-1] == "it's $HOME --max-cost"


def test_the_advised_limit_admits_the_turn(shared):
    shared.configure(budget={"daily": 0})
    command = shared.cli("hi").stderr.split("`penny ")[-1].partition("`")[0]
    shared.ok(*shlex.split(command))
    assert shared.ask().text == "Hello there."
