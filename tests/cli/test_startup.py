"""What the command loads, which is most of its running time, and what it knows of its own arguments."""

import re
import subprocess
import sys

import pytest

from penny.cli.commands import COMMANDS
from penny.cli.parsing import load_command

DEFERRED = {"asyncio", "inspect", "socket", "grpc.aio", "google.protobuf.internal.python_message"}
HEAVY = {"rich", "pygments", "prompt_toolkit", "wcwidth", "pydantic", "msgspec", "dataclasses", "subprocess"}


def loaded(importtime):
    return set(re.findall(r"^import time:.*\| +(\S+)$", importtime, re.MULTILINE))


def loaded_by(home, *words):
    result = home.cli(*words, env=home.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0, result.stderr
    return loaded(result.stderr)


def python(code):
    return subprocess.run([sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True, check=True)


def test_each_deferred_module_would_otherwise_load():
    assert DEFERRED - loaded(python("import penny.client").stderr) == set()


@pytest.mark.parametrize("words", [["hi"], ["replay"], ["list"], ["budget"]])
def test_a_command_loads_nothing_deferred_or_heavy(shared, words):
    shared.ok("hi")
    modules = loaded_by(shared, *words)
    assert "grpc" in modules
    # Python does not report a module that loads late, but it does report those that it imports in turn.
    assert {name for name in modules if name.startswith((*DEFERRED, "_socket", "opcode"))} == set()
    assert modules & HEAVY == set()


@pytest.mark.parametrize("words", [["--version"], ["completion", "bash"]])
def test_what_needs_no_daemon_loads_no_grpc(home, words):
    assert "grpc" not in loaded_by(home, *words)


def test_a_deferred_module_still_works():
    code = """
from penny.cli.deferral import defer_unused_imports
defer_unused_imports()
import asyncio, grpc
print(asyncio.run(asyncio.sleep(0, "ran")), grpc.aio.Channel.__name__)
"""
    assert python(code).stdout == "ran Channel\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_parsers_record_has_all_that_its_help_shows(name):
    parser = load_command(name)[1]
    assert set(parser.subcommands) == set(COMMANDS[name])
    for each in (parser, *parser.subcommands.values()):
        shown = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", each.format_usage()))
        assert shown - {option for argument in each.arguments for option in argument.option_strings} == set()
