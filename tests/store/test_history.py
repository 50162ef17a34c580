"""Listing, reading, searching, retrying, forking and deleting."""

import json
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from penny.errors import Reason
from penny.v1 import assistant_pb2 as pb
from tests.support.exports import chatgpt
from tests.support.home import PENNY, eventually, program, refusal
from tests.support.provider import Gate, Reply, answer, chunk, http_error

MARKER = "zqxjkvmarker"


def search(penny, query, **fields):
    return list(penny.client.call(pb.SearchRequest(query=query, **fields), pb.SearchResponse).hits)


def texts(penny, conversation):
    return [message.text for message in penny.preview(conversation=conversation).messages][:-1]


def test_list_and_show_mark_what_did_not_complete(penny, provider):
    provider.script(answer("a"), answer("half", Gate()), answer("so far", Gate()))
    penny.ask("A title\nand more", conversation="done")
    penny.begin(conversation="cut").until("half")
    penny.restart().begin(conversation="busy").until("so far")
    busy, cut, done = penny.ok("list").splitlines()[1:]
    assert "running" in busy
    assert "interrupted" in cut
    assert done.endswith("A title")
    assert "so far\n[running]" in penny.ok("show", "busy")
    assert "half\n[interrupted" in penny.ok("show", cut[:6])
    pages = penny.client.pages(pb.ListConversationsRequest(page_size=2), pb.ListConversationsResponse)
    assert [[each.name for each in page.conversations] for page in pages] == [["busy", "cut"], ["done"]]


def test_search_ranks_and_takes_any_text(penny):
    penny.ask("filler " * 70 + "we were baking at the Café " + "filler " * 20, conversation="long")
    penny.ask("bake, bake and bake at the cafe", conversation="dense")
    penny.ask("明天的会议 max_retry_count")
    dense, long = search(penny, "cafe baked")
    assert dense.conversation.name == "dense"
    assert long.matched == ["baking", "Café"]
    assert long.snippet[0] == "…"
    assert [len(search(penny, query)) for query in ("会议", "议", "max_retry_count", "cafe 会议")] == [1, 1, 1, 0]
    assert len(search(penny, "cafe", conversation="long")) == 1
    for query in ('"', "NEAR(a b", "a:b OR *", "'; DROP TABLE turns; --", "^-", "\0", "x" * 100_000):
        assert search(penny, query) == []
    assert "dense · turn 1 user" in penny.ok("search", "--", "-cafe")


def test_a_retry_replaces_its_attempt_unless_it_gets_no_answer(penny, provider):
    penny.configure(others={"other": penny.profile(model="second")})
    provider.script(answer("first"), http_error(400), answer("third"))
    penny.ok("-n", "c", "question")
    assert penny.cli("retry").returncode == 1
    assert texts(penny, "c") == ["question", "first"]
    for _ in range(2):
        assert penny.ok("retry", "-m", "other", "--id", "again") == "third\n"
    assert [call.texts for call in provider.calls] == [["question"]] * 3
    assert provider.calls[-1].body["model"] == "second"
    assert texts(penny, "c") == ["question", "third"]
    assert "first\n[replaced by a retry]" in penny.ok("show")
    assert texts(penny, penny.ok("fork", "--turn", "1").strip()) == ["question", "first"]
    assert texts(penny, penny.ok("fork").strip()) == ["question", "third"]


def test_a_fork_goes_its_own_way(penny):
    for text in ("one", "two"):
        penny.ask(text, conversation="c", system="Be brief.")
    penny.ok("fork", "c", "--turn", "1", "--name", "d")
    penny.ask("other", conversation="d")
    assert texts(penny, "c")[1::2] == ["one", "two"]
    assert texts(penny, "d")[1::2] == ["one", "other"]
    assert texts(penny, "d")[0] == "Be brief."
    assert penny.today()[0] == 60
    assert [penny.cli(*words.split()).returncode for words in ("fork c --turn 9", "rename c d", "rename c e")] == [
        3,
        2,
        0,
    ]
    request = pb.ForkConversationRequest(conversation="e", request_id="once")
    assert penny.client.call(request, pb.Conversation) == penny.client.call(request, pb.Conversation)


def test_delete_leaves_no_byte_of_the_text_and_refunds_nothing(penny, provider):
    penny.configure(max_context_chars=3000)
    provider.default = lambda call: answer(chunk(reasoning=call.texts[-1][-60:]), call.texts[-1][-300:])
    for number in range(40):
        penny.ask(f"{MARKER} {number} " * 20, conversation=MARKER, system=MARKER, request_id=f"r{number}")
        penny.ask(f"innocent {number} " * 20, conversation="other")
    penny.ok("pin", "-n", MARKER, MARKER)
    penny.paths.store.with_name("penny.db.v1.backup").write_text(MARKER)
    provider.script(answer(MARKER, Gate()))
    running = penny.begin(conversation=MARKER).until(MARKER)
    spent = penny.today()[0]
    assert penny.cli("delete", MARKER).returncode == 2
    penny.ok("delete", MARKER, "--yes")
    assert running.to_end().ending[0] == "STOPPED"
    assert penny.today()[0] == spent
    assert penny.files_holding(MARKER[1:8]) == []
    assert search(penny, MARKER) == []
    assert len(search(penny, "innocent")) == 50
    assert refusal(penny.ask, request_id="r1").reason == Reason.NOT_FOUND
    assert refusal(penny.replay, "r1").reason == Reason.NOT_FOUND
    penny.ok("doctor")


def test_delete_names_the_forks_and_pins_that_survive(penny):
    penny.ok("-n", "c", MARKER)
    penny.ok("pin", "--global", "--turn", "1")
    penny.ok("fork", "--name", "child")
    penny.ok("fork", "child", "--name", "grandchild")
    told = penny.cli("delete", "c", "--yes").stderr
    for words in ("fork child", "fork grandchild", "penny unpin 1"):
        assert words in told
    assert MARKER in penny.ok("show", "grandchild")
    penny.delete("child")
    penny.delete("grandchild")
    penny.ok("unpin", "1")
    assert penny.files_holding(MARKER) == []


def test_a_delete_cut_off_by_a_crash_is_finished_at_the_next_start(penny):
    penny.ask(MARKER, conversation="c")
    with closing(sqlite3.connect(penny.paths.store)) as reader, ThreadPoolExecutor() as pool:
        reader.executescript("BEGIN; SELECT * FROM turns")  # Keeps the log from being emptied.
        deleting = pool.submit(refusal, penny.delete, "c")
        eventually(lambda: penny.sql("SELECT count(*) FROM turns") == [(0,)])
        penny.kill()
        deleting.result()
        assert penny.files_holding(MARKER)
        reader.close()
    assert penny.start().files_holding(MARKER) == []


def test_files_are_inlined_or_refused_by_name(shared):
    good, binary, latin, huge = (shared.scratch / name for name in ("a.md", "b.bin", "c.txt", "d.txt"))
    good.write_bytes(b"\xef\xbb\xbfone\r\n```\r\n")
    binary.write_bytes(b"a\0b")
    latin.write_bytes(b"caf\xe9")
    huge.write_bytes(b"x" * 4_000_001)
    for path, exit_code in {binary: 2, latin: 2, huge: 3, shared.scratch / "none": 2}.items():
        result = shared.cli("-f", good, "-f", path, "hi")
        assert result.returncode == exit_code
        assert path.name in result.stderr
    request_id = shared.ok("-f", good, "--detach", "Explain").strip()
    assert shared.replay(request_id).text == "Hello there."
    assert [call.texts for call in shared.provider.calls] == [[f"{good}:\n````\none\n```\n````\n\nExplain"]]


def test_doctor_names_each_fix(penny):
    assert "FIX" not in penny.ok("doctor")
    penny.ask()
    penny.configure(api_key_env="UNSET_KEY", others={"dear": penny.profile(output_price=900)})
    penny.paths.store.chmod(0o644)
    with closing(sqlite3.connect(penny.paths.store)) as db, db:
        db.execute("UPDATE totals SET spent = 0")
    result = penny.cli("doctor")
    assert result.returncode == 1
    for fix in ("penny key set test", "Raise the budget", "chmod", "Restore a backup"):
        assert fix in result.stdout


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'eval "$(penny completion bash)"; COMP_WORDS=(penny {} ""); '
            'COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _penny; echo "${{COMPREPLY[@]}}"',
        ),
        (
            "zsh",
            'compdef() :; compadd() print -r -- $found; eval "$(penny completion zsh)"; '
            'words=(penny {} ""); CURRENT=$#words; _penny',
        ),
        ("fish", 'penny completion fish | source; complete -C "penny {} "'),
    ],
)
def test_completion_offers_commands_profiles_and_conversations(penny, shell, script):
    penny.ask(conversation="kitchen$(>ran)")
    env = penny.env | {"PATH": f"{Path(PENNY).parent}:{penny.env['PATH']}", "HOME": str(penny.scratch)}
    for line, expected in (
        ("", "search"),
        ("-m", "test"),
        ("show", "kitchen"),
        ("profile", "models"),
        ("key set", "local"),
    ):
        command = [program(shell), "-c", script.format(line)]
        assert expected in subprocess.run(command, env=env, cwd=penny.scratch, capture_output=True, text=True).stdout
    assert not (penny.scratch / "ran").exists()


def test_a_long_fork_is_whole_and_a_removed_global_pin_goes_with_its_last_prompt(penny):
    (path := penny.scratch / "long.json").write_text(
        json.dumps([chatgpt("x", *map(str, range(500)), title="Paris trip")])
    )
    penny.ok("import", path)
    (hit,) = search(penny, "paris")
    copy = penny.ok("fork", hit.conversation.id).strip()
    assert texts(penny, copy) == list(map(str, range(500)))
    penny.ok("pin", "--global", MARKER)
    penny.ask(conversation=copy)
    penny.ok("unpin", "1")
    penny.delete(copy)
    assert penny.files_holding(MARKER) == []


@pytest.mark.parametrize(
    ("first", "second", "standing"),
    [
        (answer("The whole answer"), Reply([chunk("Th")]), "The whole answer"),
        (answer("Short"), answer("Longer, but cut off", finish="length"), "Short"),
        (answer("Cut off", finish="length"), Reply([chunk("Longer, but broken")]), "Cut off"),
        (Reply([chunk("The longer part")]), Reply([chunk("Th")]), "The longer part"),
        (Reply([chunk("Th")]), Reply([chunk("The longer part")]), "The longer part"),
        (answer("Longer, but cut off", finish="length"), answer("Whole"), "Whole"),
    ],
)
def test_only_a_better_ending_replaces_an_answer(shared, first, second, standing):
    shared.provider.script(first, second)
    conversation = shared.ask("question").accepted.conversation
    shared.ask("", retry=True, conversation=conversation)
    fork = shared.client.call(pb.ForkConversationRequest(conversation=conversation), pb.Conversation)
    for each in (conversation, fork.id):
        assert [text.partition("\n")[0] for text in texts(shared, each)] == ["question", standing]


@pytest.mark.parametrize("end", ["stop", "crash"])
def test_a_retry_that_is_ended_early_leaves_the_answer(penny, provider, end):
    provider.script(answer("The whole answer"), answer("Th", Gate()))
    penny.ask("question", conversation="c")
    penny.begin("", retry=True, conversation="c", request_id="again").until("Th")
    penny.client.stop("again") if end == "stop" else penny.restart()
    assert texts(penny, "c") == ["question", "The whole answer"]
    assert "a better attempt stands" in penny.ok("show", "c")


def test_a_retry_keeps_its_attempts_system_text_unless_given_another(penny, provider):
    penny.configure(others={"reviewer": {"extends": "test", "system": "Be blunt."}, "other": penny.profile()})
    penny.ok("-m", "reviewer", "question")
    penny.ok("retry", "-m", "other")
    penny.ok("retry")
    penny.ok("retry", "-s", "Be kind.")
    assert [call.texts[0] for call in provider.calls] == ["Be blunt."] * 3 + ["Be kind."]


@pytest.mark.parametrize("scope", [["--global"], ["-n", "c"]])
def test_an_import_does_not_bring_back_a_removed_pin(penny, scope):
    penny.ok("-n", "c", "hi")
    penny.ok("pin", *scope, "I am vegan")
    penny.ok("export", "-o", path := penny.scratch / "all.jsonl")
    penny.ok("unpin", "1")
    penny.delete(penny.ask().accepted.conversation)
    assert "stays removed" in penny.cli("import", path).stderr
    assert "vegan" not in "".join(texts(penny, "c"))


@pytest.mark.parametrize("rig", ["die_in_fork", "fail_in_fork"])
def test_a_fork_that_does_not_finish_is_absent(home, rig):
    (path := home.scratch / "long.json").write_text(json.dumps([chatgpt("x", *[MARKER] * 3000)]))
    home.start(rig).ok("import", path)
    (source,) = home.json("list")[0]["conversations"]
    refusal(home.client.call, pb.ForkConversationRequest(conversation=source["id"], name="copy"), pb.Conversation)
    if rig == "die_in_fork":
        home.daemon.wait(30)
        home.start()
    assert home.json("list")[0]["conversations"] == [source]
    home.delete(source["id"])
    assert home.files_holding(MARKER) == []


def test_an_outside_reader_delays_neither_delete_nor_the_next_start_for_ever(penny):
    penny.ask(MARKER, conversation="c")
    with closing(sqlite3.connect(penny.paths.store)) as reader:
        reader.executescript("BEGIN; SELECT * FROM turns")
        assert "being read" in refusal(penny.delete, "c").message
        assert "a delete is not finished" in penny.restart().cli("doctor").stdout
    eventually(lambda: not penny.files_holding(MARKER))


def test_sqlite_keeps_its_temporary_files_in_pennys_folder(home):
    (elsewhere := home.scratch / "tmp").mkdir()
    home.env |= {"TMPDIR": str(elsewhere), "SQLITE_TMPDIR": str(elsewhere)}
    home.configure(max_context_chars=4_000_000, limits={"per_turn": 5})
    home.start().ask("many words " * 350_000)
    untouched = elsewhere.stat().st_mtime_ns
    home.delete(home.ask().accepted.conversation)
    assert elsewhere.stat().st_mtime_ns == untouched
