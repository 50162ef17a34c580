"""A restore never destroys a store, refunds money or frees a request id."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from penny.errors import Reason
from tests.support.home import ROOT, refusal
from tests.support.provider import Gate, answer
from tests.support.terminal import Terminal

MARKER = "zqxjkvmarker"


@pytest.fixture
def backup(penny):
    """Taken between the turns `before` and `after`, each of which cost 20 micros."""
    penny.ask(MARKER, request_id="before", conversation="before")
    penny.ok("backup", path := penny.scratch / "copy.db")
    penny.ask(request_id="after", conversation="after")
    return path


def names(penny):
    return sorted(each["name"] for each in penny.json("list")[0]["conversations"])


def kept_copy(penny):
    (path,) = penny.path.glob("*.kept")
    return path


@pytest.mark.parametrize("daemon", ["running", "stopped", "killed"])
def test_spending_and_used_ids_are_carried_over(penny, provider, backup, daemon):
    {"running": lambda: None, "stopped": lambda: penny.ok("daemon", "stop"), "killed": penny.kill}[daemon]()
    (done,) = penny.json("restore", backup, "--yes")
    assert done["carried_micros"] == 20
    assert done["carried_request_ids"] == 1
    assert done["notices"] == []
    assert names(penny) == ["before"]
    assert penny.json("budget")[0]["daily"]["spent_micros"] == 40
    assert penny.cli("--id", "after", "-n", "after", "hi").returncode == 3
    assert penny.ok("replay", "before") == "Hello there.\n"
    assert len(provider.calls) == 2
    penny.ok("doctor")


def test_the_kept_copy_undoes_the_restore(penny, backup):
    (done,) = penny.json("restore", backup, "--yes")
    penny.ask(conversation="between")
    penny.ok("restore", done["kept_path"], "--yes")
    assert names(penny) == ["after", "before"]
    assert penny.today() == (60, 0, 0)


def damage_a_page(path):
    with path.open("r+b") as file:
        file.seek(8192 * 5)
        file.write(b"\xa5" * 6000)


def make_foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE other (x)")


@pytest.mark.parametrize("is_running", [True, False])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:50_000]),
        lambda path: path.write_text('{"penny_export":1}'),
        damage_a_page,
        make_foreign,
    ],
)
def test_nothing_changes_unless_the_backup_is_sound(penny, backup, spoil, is_running):
    spoil(backup)
    if not is_running:
        penny.kill()
    result = penny.cli("restore", backup, "--yes")
    assert result.returncode == 2
    assert "Nothing was changed" in result.stderr
    assert names(penny) == ["after", "before"]
    assert [path.name for path in penny.path.glob("*penny.db.*")] == []


def test_it_asks_first(penny, backup):
    assert "--yes" in penny.cli("restore", backup).stderr
    with Terminal(penny, "restore", str(backup)) as terminal:
        terminal.wait_for("1 conversation and 1 turn")
        terminal.type("n\n")
        assert terminal.wait() == 1
    assert names(penny) == ["after", "before"]


@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk" * 9000)])
def test_without_a_readable_store_it_says_what_was_not_carried_over(penny, backup, spoil):
    penny.ok("daemon", "stop")
    spoil(penny.paths.store)
    result = penny.cli("restore", backup, "--yes")
    assert result.returncode == 0
    assert "not carried over" in result.stderr
    assert names(penny) == ["before"]


def test_a_damaged_store_still_gives_its_ledger(penny, backup):
    penny.ok("daemon", "stop")
    ((page,),) = penny.sql("SELECT rootpage FROM sqlite_schema WHERE name = 'turns'")
    with penny.paths.store.open("r+b") as file:
        file.seek(8192 * (page - 1))
        file.write(b"\xa5" * 8192)
    penny.ok("restore", backup, "--yes")
    assert penny.start().today() == (40, 0, 0)
    assert refusal(penny.ask, request_id="after").reason == Reason.NOT_FOUND
    assert "may still hold the text" in penny.cli("delete", "before", "--yes").stderr
    assert kept_copy(penny).exists()


def test_turns_that_ran_during_the_backup_or_the_crash_keep_their_true_costs(penny, provider):
    provider.script(answer("half", gate := Gate()), answer("cut", Gate()))
    during = penny.begin(request_id="during").until("half")
    penny.ok("backup", copy := penny.scratch / "copy.db")
    gate.open()
    during.to_end()
    cut = penny.begin(request_id="cut").until("cut")
    penny.kill()
    penny.ok("restore", copy, "--yes")
    assert penny.start().replay("during").ending[0] == "INTERRUPTED"
    assert penny.today() == (20, 0, cut.accepted.hold_micros)
    penny.ok("doctor")


def test_a_running_turn_is_ended_first(penny, provider, backup):
    provider.script(answer("half", Gate()))
    running = penny.begin().until("half")
    penny.ok("restore", backup, "--yes")
    assert running.to_end().ending[0] == "INTERRUPTED"
    assert penny.today() == (40, 0, running.accepted.hold_micros)
    assert penny.ask().ending[0] == "COMPLETED"


def test_delete_erases_from_the_kept_copy_and_leaves_it(penny, backup):
    penny.ok("restore", backup, "--yes")
    assert kept_copy(penny).name in penny.files_holding(MARKER)
    penny.delete("before")
    assert penny.files_holding(MARKER) == []
    with closing(sqlite3.connect(kept_copy(penny))) as db:
        assert db.execute("SELECT name FROM conversations").fetchall() == [("after",)]


def test_a_backup_of_the_first_format_restores(penny):
    shutil.copy(ROOT / "tests/stores/v1.db", old := penny.scratch / "old.db")
    penny.ask()
    penny.ok("restore", old, "--yes")
    assert penny.replay("first").text == "Noted, 好."
    assert len(penny.budget().unresolved_holds) == 1
    penny.ok("doctor")


def test_backups_are_private_and_replace_nothing_unasked(penny, backup):
    assert backup.stat().st_mode & 0o777 == 0o600
    assert penny.cli("backup", backup).returncode == 2
    assert penny.cli("backup", penny.paths.store, "--force").returncode == 2


def test_the_kept_copy_of_a_killed_daemons_store_is_one_whole_file(penny, backup):
    penny.kill()
    penny.ok("restore", backup, "--yes")
    moved = kept_copy(penny).rename(penny.scratch / "moved.db")
    assert list(penny.path.glob("*.kept*")) == []
    penny.ok("restore", moved, "--yes")
    assert names(penny) == ["after", "before"]
