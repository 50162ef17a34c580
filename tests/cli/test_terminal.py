"""What a person sees, in a pseudo-terminal."""

import json
import signal
from pathlib import Path

import pytest

from tests.support.home import eventually
from tests.support.provider import Gate, answer, chunk, http_error
from tests.support.terminal import Terminal

HOSTILE = "a\x1b]52;c;cHdu\x07b\x1b[2Jc\x9b31md\x08"


def test_markdown_streams_after_a_spinner_and_dim_reasoning(shared):
    first, second = Gate(), Gate()
    text = "# Title\n- a **bold** word\n```python\nreturn 'x'\n```\nThe end"
    shared.provider.script(answer(first, chunk(reasoning="thinking"), text, second, "."))
    with Terminal(shared, "hi") as terminal:
        terminal.wait_for("⠙")
        first.open()
        terminal.wait_for("The end")
        second.open()
        assert terminal.wait() == 0
        *shown, footer = terminal.text.splitlines()
        assert shown == ["thinking", "", "# Title", "- a bold word", "```python", "return 'x'", "```", "The end."]
        assert footer.startswith("test · 10 in, 5 out · $0.00002 · ")
        assert terminal.screen.buffer[3][4].bold
        assert terminal.screen.buffer[5][0].fg == "magenta"
        assert b"\x1b[2mthinking" in terminal.raw


def test_an_answer_taller_than_the_screen_shows_each_line_once(shared):
    text = "".join(f"line **{n}** of the answer\n" for n in range(60))
    shared.provider.script(answer(*(text[i : i + 3] for i in range(0, len(text), 3))))
    with Terminal(shared, "hi", rows=8) as terminal:
        terminal.wait()
        assert terminal.text.splitlines()[:-1] == text.replace("*", "").splitlines()


@pytest.mark.parametrize(("words", "env"), [(["--raw"], {}), ([], {"NO_COLOR": "1"})])
def test_raw_and_no_color_leave_the_marks(shared, words, env):
    shared.provider.script(answer("a **b**\x1b[2J"))
    with Terminal(shared, "hi", *words, **env) as terminal:
        terminal.wait()
        assert terminal.text.startswith("a **b**␛[2J\n")
        assert not env or b"\x1b" not in terminal.raw


def test_control_sequences_reach_the_terminal_from_no_command(penny, provider):
    table = f"\n| x |\n|---|\n| {HOSTILE} |\n```sh\n{HOSTILE}\n```"
    provider.script(answer(chunk(reasoning=HOSTILE), *HOSTILE, table), http_error(400, HOSTILE))
    export = penny.scratch / "export.json"
    message = {"sender": "human", "text": f"kettle {HOSTILE}"}
    export.write_text(
        json.dumps([{"uuid": "1", "name": HOSTILE, "chat_messages": [message]}, {"mapping": 1, "title": HOSTILE}])
    )
    for words in (
        ["-n", "c", "--id", "1", f"kettle {HOSTILE}"],
        ["-n", "c", "again"],
        ["pin", "--turn", "1"],
        ["import", export],
        *map(
            str.split, ["replay 1", "replay 1 --json", "show c --reasoning", "list", "search kettle", "context", "pin"]
        ),
        *map(str.split, ["export", "export --format markdown", "usage --by conversation", "unpin 1"]),
    ):
        with Terminal(penny, *words) as terminal:
            terminal.wait()
            assert terminal.text
            assert not any(bad.encode() in terminal.raw for bad in ("\x1b]", "\x1b[2J", "\x07", "\x08", "\x9b")), words


def test_a_terminal_and_a_script_each_have_their_own_last(penny, provider):
    with Terminal(penny, "a person's question") as terminal:
        terminal.wait()
    penny.ok("a cron job's")
    with Terminal(penny, "-c", "more") as terminal:
        terminal.wait()
    assert provider.calls[-1].texts[0] == "a person's question"


def test_chat_keeps_context_and_takes_pastes_lines_and_an_editor(penny, provider):
    provider.default = lambda call: answer(f"reply {len(provider.calls) + 1}")
    editor = penny.scratch / "editor"
    editor.write_text('#!/bin/sh\nprintf "from the editor" > "$1"\n')
    editor.chmod(0o700)
    with Terminal(penny, "chat", EDITOR=str(editor), VISUAL="") as chat:
        chat.wait_for("test · context 0% · today $0.00 of $5.00")
        for number, keys in enumerate(["one\x1b\rtwo\r", "\x1b[200~pasted\r\n/lines\x1b[201~\r", "\x18\x05"], 1):
            chat.enter(keys, then="")
            chat.wait_for(f"reply {number}")
        chat.wait_for("today $0.00006")
        chat.type("\x04")
        assert chat.wait() == 0
    assert provider.calls[-1].texts[::2] == ["one\ntwo", "pasted\n/lines", "from the editor"]
    with Terminal(penny, "chat") as chat:
        chat.wait_for("context")
        chat.type("\x1b[A")
        chat.wait_for("> from the editor")


def test_ctrl_c_stops_the_turn_and_not_the_chat(shared):
    shared.provider.script(answer(gate := Gate()))
    with Terminal(shared, "chat") as chat:
        chat.enter("slow")
        gate.wait_until_reached()
        chat.type("\x03")
        chat.wait_for("stopped: ")
        assert shared.provider.calls[0].was_abandoned()
        chat.enter("again")
        chat.wait_for("Hello there.")


def test_slash_commands(penny, provider):
    penny.configure(others={"other": penny.profile(model="second")})
    with Terminal(penny, "chat", rows=50) as chat:
        for keys, shown in (
            ("/retry", "no turns yet"),
            ("first", "Hello there."),
            ("/pin I like tea", "/unpin 1"),
            ("/profile nope", "no profile 'nope'"),
            ("/profile other", "next turns use 'other'"),
            ("/retry", "other · 10 in"),
            ("/fork 1", "a fork at turn 1"),
            ("/context", "Earlier turns sent whole: 1"),
            ("/cost", "This month: $0.00004"),
            ("/nope", "there is no /nope"),
            ("/help", "go on in a copy"),
            ("/new", "A new conversation."),
        ):
            chat.enter(keys)
            chat.wait_for(shown)
        chat.type("/qu")
        chat.wait_for("/quit", times=2)
    assert len(provider.calls) == 2
    assert provider.calls[1].body["model"] == "second"
    assert "I like tea" in provider.calls[1].texts[0]


def test_opening_a_conversation_shows_an_interrupted_turn_and_attaches_to_a_running_one(penny, provider):
    provider.script(answer("cut off", Gate()), answer("going", gate := Gate(), " on"))
    penny.begin(conversation="c").until("cut off")
    penny.restart().begin(conversation="c").until("going")
    with Terminal(penny, "chat", "-n", "c") as chat:
        chat.wait_for("going")
        assert "cut off\n[interrupted: the daemon died" in chat.text
        gate.open()
        chat.wait_for("going on")
    assert len(provider.calls) == 2


def test_a_typed_key_is_not_echoed_and_delete_asks_first(penny):
    with Terminal(penny, "key", "set", "test") as terminal:
        terminal.wait_for("hidden")
        terminal.type("sk-typed\r")
        assert terminal.wait() == 0
        assert b"sk-typed" not in terminal.raw
    penny.ask(conversation="c")
    with Terminal(penny, "delete", "c") as terminal:
        terminal.wait_for("for good?")
        terminal.type("\r")
        assert terminal.wait() == 1
        assert penny.sql("SELECT count(*) FROM turns") == [(1,)]


def test_chat_leaves_other_conversations_and_other_clients_turns_as_they_are(penny, provider):
    provider.script(answer("going", Gate()))
    penny.begin(conversation="french", system="In French.").until("going")
    with Terminal(penny, "chat", "-s", "Be terse.") as chat:
        chat.enter("/new french")
        chat.wait_for("going")
        chat.type("\x03")
        chat.wait_for("/stop ends it")
        assert penny.status().running_turns == 1
        chat.enter("/stop")
        chat.wait_for("is stopped")
        chat.enter("more")
        chat.wait_for("Hello there.")
    assert provider.calls[1].texts[0] == "In French."


def test_retry_in_chat_asks_the_message_that_was_refused(penny, provider):
    with Terminal(penny, "chat", rows=50) as chat:
        chat.enter("first")
        chat.wait_for("Hello there.")
        penny.configure(limits={"per_turn": 0.000001})
        chat.enter("second")
        chat.wait_for("[y/N]")
        chat.type("n")
        penny.configure()
        for answers in (2, 3):
            chat.enter("/retry")
            chat.wait_for("Hello there.", times=answers)
    assert [call.texts[::2] for call in provider.calls] == [["first"], ["first", "second"], ["first", "second"]]


def test_a_command_typed_into_chat_is_sent_only_after_a_space(penny, provider):
    with Terminal(penny, "chat", rows=50, columns=200) as chat:
        chat.enter("penny key set work sk-secret")
        chat.wait_for("penny key set PROFILE")
        chat.enter(" models list")
        chat.wait_for("Hello there.")
    assert [call.texts for call in provider.calls] == [[" models list"]]


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_the_editors_file_is_in_pennys_folder_and_does_not_stay(penny, ending):
    editor, told = penny.scratch / "editor", penny.scratch / "told"
    editor.write_text(f'#!/bin/sh\ncp "$1" "$1.swp"\necho "$1" > {told}.new\nmv {told}.new {told}\nread line\nexit 1\n')
    editor.chmod(0o700)
    with Terminal(penny, "chat", EDITOR=str(editor), VISUAL="") as chat:
        chat.enter("zebra", then="\x18\x05")
        eventually(lambda: chat.read() or told.exists())
        assert Path(told.read_text().strip()).is_relative_to(penny.path)
        assert len(penny.files_holding("zebra")) == 2
        if ending:
            chat.process.send_signal(ending)
            assert chat.wait() == -ending
        else:
            chat.type("\r")
            eventually(lambda: chat.read() or not any((penny.path / "drafts").iterdir()))
    if ending == signal.SIGKILL:
        with Terminal(penny, "chat") as chat:
            chat.wait_for("context")
    assert penny.files_holding("zebra") == []
