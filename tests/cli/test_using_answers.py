"""-x and -e: the code alone, and a command that runs only on a key."""

import base64

import pytest

from tests.support.home import PENNY, program
from tests.support.provider import HANG_UP, Gate, Reply, answer, chunk
from tests.support.terminal import Terminal

OFFER = "any other key to cancel:"
PLAIN = {"SHELL": "/bin/sh", "DISPLAY": "", "WAYLAND_DISPLAY": "", "TERM_PROGRAM": "", "TMUX": ""}


def fenced(code):
    return f"Here:\n```sh\n{code}\n```\nDone."


@pytest.fixture
def mark(tmp_path):
    """The file that a command makes if it runs."""
    return tmp_path / "ran"


def offered(home, command, **env):
    home.provider.script(answer(fenced(command)))
    terminal = Terminal(home, "-e", "do it", columns=200, **(PLAIN | env))
    terminal.wait_for(OFFER)
    return terminal


def in_shell(home, line):
    return Terminal(home, "-c", line, program="/bin/sh", columns=200, **PLAIN)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("One:\n```py\n\ta = 1\n\nb  \n```\nTwo:\n```\nc\n```", "\ta = 1\n\nb  \n"),
        ("````md\n```\ninner\n```\n````", "```\ninner\n```\n"),
        ("1. Run:\n   ~~~\n   if a:\n       b\n   ~~~", "if a:\n    b\n"),
        ("<answer>\n```\na\n```\n</answer>", "a\n"),
        ("```\nnever closed", "never closed\n"),
        ("Nothing:\n```\n```", ""),
        ("Use ```a``` or **b**.\n\n    indented", "Use ```a``` or **b**.\n\n    indented\n"),
    ],
)
def test_x_prints_the_first_block_or_else_everything(shared, text, printed):
    shared.provider.script(answer(*text))
    assert shared.ok("-x", "hi") == printed


def test_x_works_on_retry_and_replay_and_the_whole_answer_is_kept(shared):
    shared.provider.script(answer(fenced("first")), answer(fenced("second")))
    shared.ok("-x", "hi")
    assert shared.ok("replay") == fenced("first") + "\n"
    assert shared.ok("retry", "-x") == "second\n"
    assert shared.ok("replay", "-x") == "second\n"


def test_x_keeps_the_exit_code_of_a_truncated_answer(shared):
    shared.provider.script(answer("```\nhalf", finish="length"))
    result = shared.cli("-x", "hi")
    assert result.stdout == "half\n"
    assert result.returncode == 6


def test_x_on_a_terminal_is_neither_rendered_nor_obeyed(shared):
    shared.provider.script(answer(fenced("# a **b**\x1b[2J")))
    with Terminal(shared, "-x", "hi") as terminal:
        terminal.wait()
        assert terminal.text.splitlines()[:-1] == ["# a **b**␛[2J"]


@pytest.mark.parametrize(
    "line",
    ["-x --json hi", "-x --detach hi", "-e -x hi", "-e --json hi", "-e --detach hi", "replay -x --after 2"],
)
def test_options_that_clash_cost_nothing(shared, line):
    result = shared.cli(*line.split())
    assert result.returncode == 2
    assert "does not go with" in result.stderr
    assert shared.provider.calls == []


def test_e_names_the_shell_for_that_turn_alone(penny, provider):
    provider.script(answer("ls"))
    penny.ok("-e", "-s", "Be brief.", "list files", env=penny.env | {"SHELL": program("bash")}, stdin="a.txt\n")
    penny.ok("-c", "why?")
    system, question = provider.calls[0].texts
    assert system == "Be brief."
    assert question.startswith("a.txt\n\nTranslate the task below into a one-line bash command for ")
    assert question.endswith("\n\nlist files")
    assert provider.calls[1].texts == [system, question, "ls", "why?"]
    assert penny.json("list")[0]["conversations"][0]["title"] == "list files"


def test_a_missing_shell_costs_nothing(shared):
    result = shared.cli("-e", "hi", env=shared.env | {"SHELL": "/no/shell"})
    assert "SHELL is /no/shell" in result.stderr
    assert shared.provider.calls == []


@pytest.mark.parametrize("form", ["{}", "`{}`\n", "```{}```", "```console\n$ {}\n```"])
def test_off_a_terminal_e_only_prints(shared, mark, form):
    shared.provider.script(answer(form.format(f"touch {mark}")))
    assert shared.ok("-e", "do it", stdin="r\n") == f"touch {mark}\n"
    assert not mark.exists()


@pytest.mark.parametrize("rest", ["| cat", "2>/dev/null"])
def test_with_an_output_redirected_e_only_prints(shared, mark, rest):
    shared.provider.script(answer(fenced(f"touch {mark}")))
    with in_shell(shared, f"{PENNY} -e 'do it' {rest}") as terminal:
        assert terminal.wait() == 0
        assert terminal.text.splitlines()[0] == f"touch {mark}"
    assert not mark.exists()


@pytest.mark.parametrize("text", ["Never run `rm -r .` here.", "`a` or `b`", "no.\nsorry.", "I'm sorry, I can't."])
def test_prose_is_not_a_command(shared, text):
    shared.provider.script(answer(text))
    result = shared.cli("-e", "do it")
    assert result.returncode == 1
    assert result.stdout == ""
    assert text in result.stderr


@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "fish"])
def test_r_runs_the_command_in_the_users_shell_with_its_exit_code(shared, mark, shell, tmp_path):
    command = f"echo 'a  *b*' > {mark}\nexit 42"
    with offered(shared, command, SHELL=program(shell), HOME=str(tmp_path)) as terminal:
        assert terminal.text.startswith(f"{command}\n")
        assert not mark.exists()
        terminal.type("r")
        assert terminal.wait() == 42
    assert mark.read_text() == "a  *b*\n"


def test_a_command_gets_the_users_environment_and_nothing_of_pennys(shared, mark):
    with offered(shared, f'echo "$MINE,$SPT_NOENV" > {mark}', MINE="kept") as terminal:
        terminal.type("r")
        assert terminal.wait() == 0
    assert mark.read_text() == "kept,\n"


def test_a_command_reads_the_keyboard_after_a_piped_question_and_has_the_usual_signals(shared):
    shared.provider.script(answer(fenced("yes | head -1; read -r word; echo got-$word")))
    with in_shell(shared, f"echo do it | {PENNY} -e") as terminal:
        terminal.wait_for(OFFER)
        terminal.type("r")
        terminal.wait_for("run\ny")
        terminal.type("this\n")
        assert terminal.wait() == 0
        assert terminal.text.endswith("run\ny\nthis\ngot-this")


@pytest.mark.parametrize(("keys", "code"), [("\r", 5), ("y", 5), ("\x1b", 5), ("rm pasted", 5), ("\x03", 130)])
def test_anything_else_cancels(shared, mark, keys, code):
    with offered(shared, f"touch {mark}") as terminal:
        terminal.type(keys)
        assert terminal.wait() == code
    assert not mark.exists()


def test_a_key_typed_ahead_does_not_count(shared, mark):
    gate = Gate()
    shared.provider.script(answer(gate, fenced(f"touch {mark}")))
    with Terminal(shared, "-e", "do it", **PLAIN) as terminal:
        gate.wait_until_reached()
        terminal.type("r")
        terminal.wait_for("r")
        gate.open()
        terminal.wait_for(OFFER)
        terminal.type("c")
        assert terminal.wait() == 0
    assert not mark.exists()


@pytest.mark.parametrize(
    ("reply", "code"),
    [(answer(fenced("echo half"), finish="length"), 6), (Reply([chunk(fenced("echo half")), HANG_UP]), 1)],
)
def test_an_incomplete_answer_is_neither_shown_nor_offered(shared, reply, code):
    shared.provider.script(reply)
    with Terminal(shared, "-e", "do it", **PLAIN) as terminal:
        assert terminal.wait() == code
        assert "echo half" not in terminal.text


def test_hidden_characters_are_shown(shared):
    shared.provider.script(answer("echo a\r\x1b[2K\x08\tb\u2067\u200b\xa0\x9bé"))
    with Terminal(shared, "-e", "do it", **PLAIN) as terminal:
        terminal.wait_for(OFFER)
        assert terminal.text.splitlines()[0] == "echo a␍␛[2K␈␉b<U+2067><U+200B><U+00A0><U+009B>é"
        assert "invisible characters" in terminal.text


@pytest.mark.parametrize("padding", ["\n" * 30, " " * 6000], ids=["lines", "spaces"])
def test_a_command_that_scrolls_away_is_pointed_out(shared, padding):
    with offered(shared, f"echo hidden;{padding}echo seen", LINES="", COLUMNS="") as terminal:
        assert "above the top of the screen" in terminal.text


def test_an_edited_command_is_shown_and_waits_for_the_key_again(shared, mark):
    with offered(shared, f"touch {mark}") as terminal:
        terminal.type("e")
        terminal.wait_for(f"touch {mark}", times=2)
        terminal.type("-edited\r")
        terminal.wait_for(OFFER, times=2)
        assert terminal.text.splitlines()[-2] == f"touch {mark}-edited"
        assert list(mark.parent.iterdir()) == []
        terminal.type("r")
        assert terminal.wait() == 0
    assert [path.name for path in mark.parent.iterdir()] == ["ran-edited"]


def test_c_copies_through_the_terminal_when_no_program_can(shared, tmp_path):
    with offered(shared, "echo 'é'", DISPLAY="none", PATH=str(tmp_path)) as terminal:
        terminal.type("c")
        assert terminal.wait() == 0
        assert b"\x1b]52;c;" + base64.b64encode("echo 'é'".encode()) + b"\x07" in terminal.raw


def test_c_gives_the_command_to_the_first_program_that_works_on_its_standard_input(shared, tmp_path):
    for name, script in {"xclip": "exit 1", "xsel": f"{program('cat')} > {tmp_path}/copied"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    with offered(shared, "echo 'é'", DISPLAY="none", PATH=str(tmp_path)) as terminal:
        terminal.type("c")
        terminal.wait_for("Copied to the clipboard.")
    assert (tmp_path / "copied").read_text() == "echo 'é'"
