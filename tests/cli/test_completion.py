"""Completion, by pressing Tab in each real shell."""

from pathlib import Path

import pytest

from tests.support.home import PENNY, program
from tests.support.terminal import Terminal

SHELLS = {
    "bash": (["--norc"], 'eval "$(penny completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -uD; eval "$(penny completion zsh)"'),
    "fish": (["--no-config"], "penny completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_options_and_their_values(penny, shell):
    options, setup = SHELLS[shell]
    env = {"PATH": f"{Path(PENNY).parent}:{penny.env['PATH']}", "HOME": str(penny.scratch)}
    with Terminal(penny, *options, program=program(shell), columns=200, **env) as terminal:
        terminal.type(f"{setup}; printf 'is %s\\n' ready\r")
        terminal.wait_for("is ready")
        for typed, completed in (
            ("--vers", "--version"),
            ("--max-c", "--max-cost"),
            ("delete a --b", "delete a --before"),
            ("budget --json set --da", "budget --json set --daily"),
            ("usage --by pr", "usage --by profile"),
            ("usage --by=co", "usage --by=conversation"),
            ("chat --model=t", "chat --model=test"),
        ):
            terminal.type(f"penny {typed}\t")
            terminal.wait_for(f"penny {completed}")
            terminal.type("\x15")
        terminal.type("penny export --\t\t")
        terminal.wait_for("--output")


def test_hidden_options_and_words_after_two_dashes_are_left_alone(home):
    assert home.ok("completion", "bash", "--for", " completion", " --") == "--help\n"
    assert home.ok("completion", "bash", "--for", " ask", " --", " --r") == ""
