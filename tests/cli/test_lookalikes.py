"""Words that read as a command are never sent to a model, and questions are."""

import shlex

import pytest

from penny.cli.commands import COMMANDS
from penny.cli.lookalikes import chat_advice
from penny.cli.parsing import load_command, parse
from penny.errors import Reason
from tests.support.home import refusal

KEY = "sk-proj-4f9XkQ7v"


def asked(line):
    return parse("ask", load_command("ask")[1], shlex.split(line), is_named=False).text


def lines(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


@pytest.mark.parametrize(
    "line",
    lines("""
    keys; keys list; keys path; keys get openai; keys set a; keys add work; kyes set work; KEYS SET work; set key work
    keys sett work; kay set work; keys set my work key; llm keys set work; -m test keys set work; -c key set work
    logs; logs -n 1; logs -c; logs list -n 1; logs on; logs off; logs status; logs path; logs backup out.db; logs --json
    models; models list; model list; modles list; models default gpt-4o; models options set gpt-4o temperature 0.5
    templates; templates show review; templates edit review; templates loaders; aliases set fast gpt-4o; aliases
    plugins; plugins --all; install llm-gemini; install llm-a llm-b llm-c; uninstall llm-gemini; schemas dsl 'name, age'
    tools; tools list; tools add git mcp-server-git; fragments set docs a.md; embed -c hello; embed phrases hound
    embed-multi docs a.csv; embed-models default x; similar docs -c hound; collections delete docs; prompt 'a question'
    openai models; openai endpoint add http://localhost; profiles; profiles add work; Profile List; budgets; pins
    serach which port did we choose; Search kettle lid hinge; --json search the kettle; -m test delete one two three
    shw kitchen; deleet 3fa9; exprot kitchen; demon stop; undo; Undo; batch prompts.txt; template add review
    approve 3fa9; deny 3fa9; gateway add editor; gateway list; Restore penny.db; --list-models; --show-last; -l
    --role shell 'list files'; --dry-run hello; --settings
    """),
)
def test_a_command_gets_advice(line):
    error = refusal(asked, line)
    assert error.reason == Reason.INVALID_INPUT
    assert "did you mean `penny " in error.message or "`penny help`" in error.message


@pytest.mark.parametrize("name", COMMANDS)
def test_each_of_our_commands_is_known_in_capitals_and_after_options(name):
    for words in [name, *(f"{name} {subcommand}" for subcommand in COMMANDS[name])]:
        for line in (words.upper(), f"-m test {words}"):
            assert f"`penny {words}" in refusal(asked, line).message


@pytest.mark.parametrize(
    "line",
    lines("""
    models of the atom explained; keys to a good marriage; logs on a fire burn how long; tools for woodworking
    install python on ubuntu; undo the last git commit; restore an old chair; batch cooking for a week; Help me
    prompt engineering tips; templates in C++; similar words to happy; gateway drugs explained; embed a video in html
    -c show me an example; -c search for more; -c list three colours; Search the web for cats; reply to this email
    store keys in a vault; tools list for a new house; secret to good bread; log cabin prices; model trains
    slow cooker; what now; starch content; watch repair; expert systems; hey list three colours; hello; review; thanks
    'keys set in stone?'; 'models list'; -- keys set work; llm temperature explained; models explained; Deny it
    """),
)
def test_a_question_is_asked(line):
    assert asked(line) == [word for word in shlex.split(line) if not word.startswith("-")]


@pytest.mark.parametrize(
    "line",
    lines(f"""
    keys set work; keys set work {KEY}; keys set work --value {KEY}; keys work {KEY}; keys {KEY}; key {KEY}
    key set work --value {KEY}; key set work --key={KEY}; key add work {KEY}; key list {KEY}; -c key set work {KEY}
    --key {KEY} hello; hello --key {KEY}; hello -k{KEY}; profile add work --key {KEY}; setup {KEY}; Show {KEY}
    keys set work -- {KEY}; models list; logs -n 1
    """),
)
def test_a_key_is_neither_sent_nor_shown(home, provider, line):
    result = home.cli(*line.split(), stdin=KEY)
    assert result.returncode == 2
    assert KEY not in result.stdout + result.stderr
    assert provider.calls == []
    assert not home.paths.store.exists()


@pytest.mark.parametrize(
    "line",
    lines(
        f".model gpt-4o; .exit; !multi; help; keys set work {KEY}; models list; llm logs -n 1; mods --list; penny list"
    ),
)
def test_a_command_in_chat_gets_advice(line):
    assert "did you mean" in chat_advice(line)


@pytest.mark.parametrize(
    "line",
    lines("list; stop; show examples; models; .env files; !important in CSS; penny for your thoughts; keys to success"),
)
def test_a_reply_in_chat_is_sent(line):
    assert chat_advice(line) is None
