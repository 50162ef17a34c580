"""The daemon says what to do in words, and each client adds its own way of doing it."""

import ast
import re
import shlex
from pathlib import Path
from typing import get_args

import pytest

import penny as package
from penny.cli.advice import ADVICE
from penny.cli.commands import COMMANDS
from penny.errors import Remedy
from tests.support.home import refusal
from tests.support.provider import Gate, answer, http_error
from tests.support.terminal import Terminal

SOURCE = Path(package.__file__).parent
NOT_THE_DAEMON = {"cli", "client", "acp", "importers", "v1"}
COMMAND = re.compile(rf"\bpenny (?:{'|'.join(COMMANDS)})\b|`penny |\w (?:-[a-z]|--[a-z-]+)\b")


def strings(path):
    """All but docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return [value for value in constants if isinstance(value, str)]


def test_no_string_in_the_daemon_names_a_command_or_flag():
    paths = [path for path in SOURCE.rglob("*.py") if path.relative_to(SOURCE).parts[0] not in NOT_THE_DAEMON]
    assert SOURCE / "turns" / "admit.py" in paths
    assert [(path.name, text) for path in paths for text in strings(path) if COMMAND.search(text)] == []


def test_every_action_has_advice():
    assert set(ADVICE) == set(get_args(Remedy)) - {""}


@pytest.mark.parametrize("request_id", ["it's $HOME; ok", "-x"])
def test_the_advised_command_works_as_printed(penny, provider, request_id):
    gate = Gate()
    provider.script(answer("Begun", gate))
    running = penny.begin(conversation="c", request_id=request_id)
    gate.wait_until_reached()
    assert "penny" not in refusal(penny.ask, conversation="c").message
    [command] = re.findall("`penny (stop .*?)`", penny.cli("ask", "-n", "c", "hi").stderr)
    penny.ok(*shlex.split(command))
    assert running.to_end().outcome.reason == "STOPPED"


def test_a_failed_turn_keeps_its_fix_through_a_restart_and_an_export(penny, provider, tmp_path):
    provider.script(http_error(401))
    turn = penny.ask(request_id="r")
    assert "penny" not in turn.outcome.message
    penny.restart()
    assert penny.cli("replay", "r", "--after", "1").stderr.count("`penny key set test`") == 1
    assert "`penny key set test`" in penny.ok("show", turn.accepted.conversation)
    assert '"fix":{"action":"set_key","target":"test"}' in penny.ok("export")


def test_a_shell_retries_by_id_and_chat_by_its_own_command(penny, provider):
    provider.default = lambda call: http_error(500)
    assert "`penny retry 'a b'`" in penny.cli("ask", "--id", "a b", "hi").stderr
    with Terminal(penny, "chat", rows=50, columns=250) as chat:
        chat.enter("hi")
        chat.wait_for("`/retry` asks again")
        chat.enter("/profile nobody")
        chat.wait_for("`/profile NAME`")


def test_a_password_in_an_address_is_answered_with_the_command_for_a_key(penny):
    penny.configure(base_url="http://me:secret@127.0.0.1:1")
    for words in (["hi"], ["daemon", "status"]):
        assert "`penny key set test`" in penny.cli(*words).stderr


def test_a_successful_turn_does_not_load_the_table(shared):
    result = shared.cli("hi", env=shared.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "penny.cli.output" in result.stderr
    assert "penny.cli.advice" not in result.stderr
