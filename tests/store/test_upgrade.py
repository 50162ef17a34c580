"""What the real 0.1.0 stored, opened by today's daemon. scripts/make_old_store.py made the files."""

import json
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from penny.client import Reason
from penny.client.launcher import is_listening
from penny.v1 import assistant_pb2 as pb
from tests.support.home import ROOT, WAIT_S, Home, eventually, refusal
from tests.support.provider import Provider

OLD = ROOT / "tests/stores/0.1.0"
ANSWERS_TEXT = (OLD / "answers.json").read_text(encoding="utf-8")
ANSWERS = json.loads(ANSWERS_TEXT)
# There `stopped` is a request id, and today it is a field.
OLD_FIELDS = set(re.findall(r'"(\w+)": ', ANSWERS_TEXT)) - {"stopped"}
KEPT_BACKUP = "penny.db.v1.backup"
DELETED_IDS = ANSWERS["commands"].keys() - ANSWERS["events"].keys()
CONFLICT = 4


@contextmanager
def old_home(*, with_store=True):
    """Its clock stands where 0.1.0's did, for a daemon with the `clock` rig."""
    with closing(Provider()) as provider, closing(Home()) as home:
        home.provider = provider
        left_out = None if with_store else shutil.ignore_patterns("penny.db*")
        shutil.copytree(OLD / "home", home.path, ignore=left_out, dirs_exist_ok=True)
        for path in (home.path, *home.path.rglob("*")):
            path.chmod(0o700 if path.is_dir() else 0o600)  # Git does not keep these.
        home.paths.config.write_text(home.paths.config.read_text().replace(ANSWERS["provider_url"], provider.url))
        write_files(home)
        home.set_clock(ANSWERS["time"])
        yield home


def write_files(home, addition=""):
    for name, text in ANSWERS["files"].items():
        (home.scratch / name).write_bytes((text + addition).encode())


@pytest.fixture(scope="module")
def upgraded():
    with old_home() as home:
        yield home.start("clock")


@pytest.fixture(scope="module")
def restored():
    with old_home(with_store=False) as home:
        home.start("clock").ok("restore", "--yes", shutil.copy(OLD / "backup.db", home.scratch))
        yield home


@pytest.fixture(scope="module")
def imported():
    with old_home(with_store=False) as home:
        home.start("clock").ok("import", OLD / "export.jsonl")
        yield home


@pytest.fixture
def opened(request):
    return request.getfixturevalue(request.param)


def through(*ways):
    return pytest.mark.parametrize("opened", ways, indirect=True)


def without_new_fields(value):
    if isinstance(value, dict):
        return {name: without_new_fields(each) for name, each in value.items() if name in OLD_FIELDS}
    return [without_new_fields(each) for each in value] if isinstance(value, list) else value


def as_0_1_0_saw(message):
    return ParseDict(without_new_fields(MessageToDict(message, preserving_proto_field_name=True)), type(message)())


def check_events(home):
    for request_id, events in ANSWERS["events"].items():
        replayed = [as_0_1_0_saw(event) for event in home.replay(request_id).events]
        assert replayed == [ParseDict(event, pb.Event()) for event in events], request_id


def check_past_prompts(home):
    for request_id, prompt in ANSWERS["prompts"].items():
        shown = as_0_1_0_saw(home.preview("", request_id=request_id))
        assert shown == ParseDict(prompt, pb.PreviewContextResponse()), request_id


def without_marks(pages):
    """Which words of a search hit are marked is not stored."""
    return [page | {"hits": [hit | {"matched": []} for hit in page.get("hits", [])]} for page in pages]


def check_commands(home, commands):
    for words, printed in commands:
        assert without_marks(without_new_fields(home.json(*words))) == without_marks(printed), words


def run_again(home, words, stdin):
    return home.cli(*words, stdin=stdin, cwd=home.scratch)


@through("upgraded", "restored", "imported")
def test_every_request_replays_the_same_events(opened):
    check_events(opened)


@through("upgraded", "restored")
def test_every_past_prompt_is_the_same(opened):
    check_past_prompts(opened)


@through("upgraded", "restored")
def test_list_show_pins_and_search_are_the_same(opened):
    check_commands(opened, ANSWERS["history"])


@through("upgraded", "restored")
def test_budget_and_usage_are_the_same(opened):
    check_commands(opened, ANSWERS["money"])


@through("upgraded", "imported")
def test_every_old_command_replays_with_no_provider_call(opened, request):
    is_import = request.node.callspec.params["opened"] == "imported"
    for request_id, old in ANSWERS["commands"].items():
        if is_import and request_id in DELETED_IDS:
            continue  # An export holds nothing of them.
        result = run_again(opened, old["words"], old["stdin"])
        assert result.returncode == old["exit_code"], (request_id, result.stderr)
        assert result.stdout == old["stdout"], request_id
    assert opened.provider.calls == []


@through("upgraded", "imported")
def test_a_programs_old_request_replays_or_conflicts(opened):
    for fields in ANSWERS["submits"]:
        assert opened.ask(**fields) == opened.replay(fields["request_id"])
        assert refusal(opened.ask, **fields | {"text": fields["text"] + "!"}).reason == Reason.REQUEST_CONFLICT
    assert opened.provider.calls == []


def test_every_old_id_conflicts_with_other_words(upgraded):
    for request_id, old in ANSWERS["commands"].items():
        if request_id not in DELETED_IDS:
            more = ["-s", "Other."] if old["words"][0] == "retry" else ["more"]
            assert run_again(upgraded, [*old["words"], *more], old["stdin"]).returncode == CONFLICT, request_id
    assert upgraded.provider.calls == []


@through("upgraded", "imported")
@pytest.mark.parametrize("request_id", ["files", "pipe", "pipe-alone", "pipe-crlf", "nul"])
def test_an_old_id_conflicts_with_other_piped_text(opened, request_id):
    old = ANSWERS["commands"][request_id]
    assert run_again(opened, old["words"], "other " + old["stdin"]).returncode == CONFLICT


@through("upgraded", "imported")
@pytest.mark.parametrize("request_id", ["file", "files", "file-alone"])
def test_an_old_id_conflicts_with_a_changed_file(opened, request_id, request):
    request.addfinalizer(lambda: write_files(opened))
    write_files(opened, "more")
    old = ANSWERS["commands"][request_id]
    assert run_again(opened, old["words"], old["stdin"]).returncode == CONFLICT


@through("upgraded", "restored")
def test_the_next_prompts_are_previewed_as_before(opened):
    for conversation, old in ANSWERS["next_prompts"].items():
        preview = opened.preview(ANSWERS["next_question"], conversation=conversation)
        assert [{"role": each.role, "text": each.text} for each in preview.messages] == old["messages"], conversation


def test_an_imported_conversation_has_the_same_next_prompt_but_for_pin_order_and_refused_turns(imported):
    """An export lists the global pins last, whenever they were made."""

    def with_sorted_pins(text):
        pins, end, rest = text.rpartition("</penny-pins>")
        return sorted(pins.splitlines()), end + rest

    for conversation, old in ANSWERS["next_prompts"].items():
        preview = imported.preview(ANSWERS["next_question"], conversation=conversation)
        texts = [with_sorted_pins(each.text) for each in preview.messages]
        expected = [each["text"] for each in old["messages"]]
        if "End as filtered" in expected:
            refused = expected.index("End as filtered")
            del expected[refused : refused + 2]
        assert texts == list(map(with_sorted_pins, expected)), conversation


def test_every_conversation_goes_on_with_the_previewed_prompt_and_the_stored_key():
    key = (OLD / "home/keys/test").read_text().strip()
    with old_home() as home:
        home.start("clock")
        for conversation, old in ANSWERS["next_prompts"].items():
            turn = home.ask(ANSWERS["next_question"], conversation=conversation)
            call = home.provider.calls.pop()
            assert turn.accepted.profile == old["profile"], conversation
            assert call.body["messages"] == [{"role": m["role"], "content": m["text"]} for m in old["messages"]]
            assert call.headers["authorization"] == f"Bearer {key}"


def test_the_old_export_adds_nothing_to_the_upgraded_store(upgraded):
    (report,) = upgraded.json("import", OLD / "export.jsonl")
    assert report["conversations"] == 0
    assert report["turns"] == 0
    assert report["skipped"] == []


def test_the_doctor_finds_the_store_and_ledger_sound(upgraded):
    checks = {check.subject: check for check in upgraded.client.call(pb.DiagnoseRequest(), pb.DiagnoseResponse).checks}
    assert checks["store"].ok, checks["store"].message
    assert checks["ledger"].ok, checks["ledger"].message


def contents(path):
    """Every row of a copy, with the write-ahead log applied."""
    with closing(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name, sql FROM sqlite_schema WHERE rootpage AND type = 'table'").fetchall()
        rows = {table: db.execute(f'SELECT * FROM "{table[0]}"').fetchall() for table in tables}
        return rows | {"version": db.execute("PRAGMA user_version").fetchone()}


@pytest.fixture(scope="module")
def old_contents():
    with old_home() as home:
        return contents(home.paths.store)


def test_the_migration_keeps_the_old_store_whole(upgraded, old_contents):
    assert contents(upgraded.path / KEPT_BACKUP) == old_contents


def spawn_dying(home, statement):
    command = [sys.executable, "-m", "tests.support.dying_daemon", str(statement), "clock"]
    home.daemon = subprocess.Popen(command, env=home.env, cwd=ROOT)


def moments_of_the_first_start():
    """Statements to die at: as the backup is finished, on both sides of the first commits, and a few at random."""
    with old_home() as home:
        spawn_dying(home, 0)
        eventually(lambda: is_listening(home.paths.socket))
        home.kill()
        statements = list(enumerate((home.scratch / "statements").read_text().splitlines(), 1))
    begun = next(number for number, text in statements if "BEGIN" in text)
    commits = [number for number, text in statements if "COMMIT" in text][:2]
    at_random = random.Random(1).sample(range(begun, commits[0]), 3)
    return sorted({begun - 1, begun, *at_random, *commits, commits[0] + 1})


@pytest.mark.timeout(300)
def test_a_kill_during_the_migration_loses_nothing(upgraded, old_contents):
    export, versions_left = upgraded.ok("export"), set()
    for statement in moments_of_the_first_start():
        print("killed at statement", statement)
        with old_home() as home:
            spawn_dying(home, statement)
            assert home.daemon.wait(WAIT_S) == -signal.SIGKILL
            versions_left.update(*home.sql("PRAGMA user_version"))
            home.start("clock")
            check_events(home)
            check_past_prompts(home)
            check_commands(home, [ANSWERS["money"][0], next(c for c in ANSWERS["history"] if c[0][0] == "search")])
            assert home.ok("export") == export
            assert home.sql("PRAGMA integrity_check") == [("ok",)]
            assert contents(home.path / KEPT_BACKUP) == old_contents
    assert versions_left == {1, *upgraded.sql("PRAGMA user_version")[0]}
