"""Full disks, damaged stores, and stores of other versions."""

import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from penny.errors import Reason
from penny.paths import EXIT_CANNOT_START
from penny.store.versions import MIGRATIONS
from penny.v1 import assistant_pb2 as pb
from tests.support.home import eventually, program, refusal
from tests.support.provider import Gate, answer

OLD_STORES = Path(__file__).parents[1] / "stores"


class FileSizeLimit:
    """Makes every write fail, even the outcome's. It needs no privileges."""

    def __init__(self, home):
        self.home = home

    def fill(self):
        resource.prlimit(self.home.daemon.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))

    def free(self):
        resource.prlimit(self.home.daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


class SmallFileSystem:
    def __init__(self, home):
        self.ballast = home.path / "ballast"

    def fill(self):
        with suppress(OSError), self.ballast.open("wb", buffering=0) as file:
            while file.write(bytes(4096)):
                pass

    def free(self):
        self.ballast.unlink()


@pytest.fixture(params=[FileSizeLimit, SmallFileSystem])
def disk(request, home):
    is_mounted = request.param is SmallFileSystem
    options = "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", home.path
    if is_mounted and subprocess.run([program("mount"), *options]).returncode:
        pytest.skip("this user cannot mount a file system")
    home.configure()
    yield request.param(home.start())
    if is_mounted:
        home.kill()
        subprocess.run(["umount", "--lazy", home.path], check=True)


def test_a_full_disk_ends_the_turn_and_the_daemon_recovers(home, provider, disk):
    earlier = home.ask(request_id="earlier")
    provider.script(answer("stored", gate := Gate(), "unstored " * 9000, Gate()))
    turn = home.begin(request_id="cut", conversation="c").until("stored")
    disk.fill()
    gate.open()
    error = refusal(turn.to_end)
    assert error.reason == Reason.STORE_FAULT
    assert "free some space" in error.message
    assert turn.text == "stored"
    assert provider.calls[1].was_abandoned()
    assert refusal(home.ask).reason == Reason.STORE_FAULT
    assert home.ask(request_id="earlier") == earlier
    assert home.cli("replay", "cut").returncode == 1
    disk.free()
    eventually(lambda: not home.status().running_turns)
    assert home.replay("cut").text == "stored"
    assert home.replay("cut").ending == ("FAILED", "STORE_FAULT")
    assert home.ask(conversation="c").ending[0] == "COMPLETED"
    assert len(provider.calls) == 3
    assert home.sql("PRAGMA integrity_check") == [("ok",)]


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def overwrite(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 6000)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: overwrite(path, 0), "corrupt"),
        (lambda path: overwrite(path, 8192), "corrupt"),
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "corrupt"),
        (lambda path: execute(path, "PRAGMA user_version = 999"), "newer Penny"),
        (lambda path: execute(path, "PRAGMA application_id = 7"), "not a Penny store"),
    ],
)
def test_a_store_that_must_not_be_opened_is_left_untouched(penny, damage, words):
    penny.ask()
    penny.ok("daemon", "stop")
    damage(penny.paths.store)
    before = penny.paths.store.read_bytes()
    result = penny.cli("hi")
    assert result.returncode == 7
    assert words in result.stderr
    assert penny.paths.store.read_bytes() == before


def test_a_large_store_is_checked_again_once_anything_else_has_changed_it(penny):
    penny.ok("daemon", "stop")
    execute(penny.paths.store, "CREATE TABLE padding AS SELECT zeroblob(20000000)")
    penny.start().ok("daemon", "stop")
    assert (penny.path / "penny.seal").exists()
    overwrite(penny.paths.store, 10_000_000)
    before = penny.paths.store.read_bytes()
    assert "corrupt" in penny.cli("hi").stderr
    assert penny.paths.store.read_bytes() == before


def test_a_migration_backs_up_first_and_is_atomic(penny):
    turn = penny.ask(request_id="old")
    penny.kill()
    step, version = penny.scratch / "next.sql", len(MIGRATIONS)
    step.write_text("CREATE TABLE later (x); INSERT INTO nowhere VALUES (1);")
    penny.spawn("next_migration")
    assert penny.daemon.wait(30) == EXIT_CANNOT_START
    assert penny.sql("SELECT *, (SELECT 1 FROM sqlite_schema WHERE name = 'later') FROM pragma_user_version") == [
        (version, None)
    ]
    step.write_text("CREATE TABLE later (x);")
    assert penny.start("next_migration").replay("old") == turn
    assert penny.sql("PRAGMA user_version") == [(version + 1,)]
    with closing(sqlite3.connect(penny.path / f"penny.db.v{version}.backup")) as backup:
        assert backup.execute("SELECT request_id, user_version FROM turns, pragma_user_version").fetchall() == [
            ("old", version)
        ]


def test_a_version_1_store_opens_whole(home, provider):
    """The store was left by a kill mid-answer. Later releases must keep passing this, with the file unchanged."""
    shutil.copy(OLD_STORES / "v1.db", home.paths.store)
    home.start()
    exported = home.ok("export").replace('"penny_export":2', '"penny_export":1').replace(',"notice_fixes":[]', "")
    assert exported == (OLD_STORES / "v1.jsonl").read_text()
    first = home.ask("The kettle is mauve.", conversation="kitchen", request_id="first")
    assert first.reasoning == "hm"
    assert first.text == "Noted, 好."
    assert first.cost == 20
    assert provider.calls == []
    assert home.replay("cut").text == "half"
    assert home.replay("cut").ending[0] == "INTERRUPTED"
    assert refusal(home.ask, request_id="gone").reason == Reason.NOT_FOUND
    assert "[turn 1 user] The kettle is mauve." in home.preview("", request_id="last").messages[0].text
    assert home.json("search", "kettles")[0]["hits"][0]["conversation"]["name"] in ("kitchen", "copy")
    report = home.client.call(pb.GetUsageRequest(since="2027-01-01", until="2027-01-31"), pb.UsageReport).total
    assert report.turns == 18
    assert report.cost_micros == 340
    assert len(home.budget().unresolved_holds) == 1
    assert home.ask(conversation="kitchen").accepted.turn == 17
    home.ok("doctor")
    home.delete("copy")
    assert home.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_delete_that_a_full_disk_cut_short_finishes_by_itself(home, disk):
    home.ask("filler " * 9000)
    home.ask("zqxjkvmarker", conversation="c")
    with closing(sqlite3.connect(home.paths.store)) as reader:
        reader.executescript("BEGIN; SELECT * FROM turns")  # Holds the delete up until the disk is full.
        refusal(home.delete, "c")
        disk.fill()
    assert "a delete is not finished" in home.cli("doctor").stdout
    disk.free()
    eventually(lambda: not home.files_holding("zqxjkvmarker"))


def test_a_daemon_that_cannot_start_on_a_full_disk_says_so(home):
    def forbid_writes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    result = home.cli("hi", preexec_fn=forbid_writes)
    assert result.returncode == 7
    assert "disk is full" in result.stderr


def test_a_crash_voids_the_seal_that_spares_a_large_store_its_check(penny):
    penny.ok("daemon", "stop")
    execute(penny.paths.store, "CREATE TABLE padding AS SELECT zeroblob(20000000)")
    penny.start().ok("daemon", "stop")
    penny.start().ask()
    penny.kill()
    before = penny.paths.store.stat()
    overwrite(penny.paths.store, 10_000_000)
    os.utime(penny.paths.store, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "corrupt" in penny.cli("hi").stderr
