"""The plugin examples of docs/rpc.md, run as they stand."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from penny.errors import Reason
from tests.support.home import PENNY, ROOT, node_folder, program, read_until
from tests.support.provider import Gate, answer

PAGE = (ROOT / "docs/rpc.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
EXAMPLES = dict(BLOCKS)
BLOCKING, ASYNCIO = (code for language, code in BLOCKS if language == "python")


@pytest.fixture
def options(home):
    return {"env": home.env | {"PATH": f"{Path(PENNY).parent}:{home.env['PATH']}"}, "cwd": home.scratch}


def test_python(options):
    output = subprocess.check_output([sys.executable, "-c", BLOCKING], text=True, **options)
    assert output.splitlines() == [
        "Hello there.",
        "physics: Why is the sky blue?",
        "optics: Why is the sky blue?",
        "Spent today: 20 millionths of a dollar",
    ]


def test_python_with_asyncio(provider, options):
    output = subprocess.check_output([sys.executable, "-c", ASYNCIO], text=True, **options)
    assert output == "Hello there.\nTurns in the last 30 days: 1\n"
    assert provider.calls[0].texts == ["notes.txt:\n```\nBuy oats. Call Ada.\n```\n\nWhat is left to do?"]


def test_node_starts_the_daemon_and_resumes_after_a_crash(home, provider, options):
    provider.script(answer("Because", Gate()))
    (home.scratch / "node_modules").symlink_to(node_folder() / "node_modules")
    (home.scratch / "ask.mjs").write_text(EXAMPLES["js"])
    command = [program("node"), "ask.mjs", ROOT / "proto/penny/v1/assistant.proto"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as node:
        read_until(node.stdout, "Because")
        home.kill()
        assert node.stdout.read() == b"\nINTERRUPTED\n"
        assert node.wait() == 0
        assert len(provider.calls) == 1


def test_neovim(home, provider, options):
    provider.script(answer("one\ntw", "o 😀"))
    (home.scratch / "init.lua").write_text(EXAMPLES["lua"])
    steps = "Penny -n $(x) why?", "call jobwait([b:penny_job])", "write answer.txt", "qall!"
    command = [program("nvim"), "--headless", "-i", "NONE", "-u", "init.lua", *(f"+{step}" for step in steps)]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True, **options)
    assert (home.scratch / "answer.txt").read_text() == "one\ntwo 😀\n"
    assert provider.calls[0].texts == ["-n $(x) why?"]


def test_grpcurl(penny, options):
    program("grpcurl")
    output = subprocess.check_output(["sh", "-ec", EXAMPLES["sh"]], text=True, **options)
    assert "penny.v1.Assistant.Replay" in output
    assert '"COMPLETED"' in output


def test_the_table_of_errors_is_the_codes():
    rows = re.findall(r"^\| (`.+`) \| `(\w+)` \| (\d) \|$", PAGE, re.MULTILINE)
    documented = {(name, status, int(code)) for names, status, code in rows for name in re.findall(r"\w+", names)}
    assert documented == {(reason.value, reason.status, reason.exit_code) for reason in Reason}
