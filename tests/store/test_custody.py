"""The daemon notices when its files are removed or replaced."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.home import PENNYD, eventually
from tests.support.provider import Gate, answer


def remove(penny, pattern):
    for path in penny.path.glob(pattern):
        path.unlink()


@pytest.mark.parametrize("pattern", ["penny.db*", "penny.db", "penny.db-wal", "penny.db-shm", "penny.[dls][bo]*"])
def test_removed_files_are_put_back_with_nothing_lost(penny, provider, pattern):
    penny.ask(request_id="before")
    provider.script(answer("one", gate := Gate(), " two"))
    running = penny.begin(request_id="during").until("one")
    remove(penny, pattern)
    gate.open()
    assert running.to_end().ending[0] == "COMPLETED"
    assert "put them back" in penny.ask(request_id="after").accepted.notices[0]
    penny.restart()
    assert [penny.ask(request_id=name).text for name in ("before", "during")] == ["Hello there.", "one two"]
    assert penny.today() == (60, 0, 0)
    assert penny.sql("PRAGMA integrity_check") == [("ok",)]


def test_an_idle_daemon_puts_its_store_back_too(penny):
    penny.ask(request_id="before")
    remove(penny, "penny.db*")
    eventually(lambda: "store put back" in penny.paths.log.read_text())
    assert penny.restart().replay("before").text == "Hello there."


def test_a_file_moved_over_the_store_is_set_aside(penny):
    penny.ok("backup", copy := penny.scratch / "copy.db")
    penny.ask(request_id="later")
    copy.replace(penny.paths.store)
    assert "penny restore" in penny.cli("hi").stderr
    assert penny.restart().replay("later").text == "Hello there."
    assert len(list(penny.path.glob("*.kept"))) == 1


def test_a_backup_copied_over_the_store_is_not_mixed_with_its_log(penny, provider):
    penny.ask(request_id="before")
    penny.ok("backup", copy := penny.scratch / "copy.db")
    penny.ask(request_id="later")
    penny.paths.store.write_bytes(copy.read_bytes())
    assert penny.daemon.wait(30) == 1
    assert penny.start().replay("before").text == "Hello there."
    assert penny.today() == (40, 0, 0)
    assert penny.cli("--id", "later", "hi").returncode == 3
    assert "wrote over that store" in penny.ask().accepted.notices[0]
    penny.ok("doctor")


def test_a_touch_or_an_outside_checkpoint_is_no_disturbance(penny):
    for _ in range(30):
        penny.ask("word " * 2000)
    with closing(sqlite3.connect(penny.paths.store)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert not penny.ask().accepted.notices
    penny.paths.store.touch()
    assert not penny.ask().accepted.notices


def test_a_removed_socket_is_bound_again(penny):
    penny.status()  # The socket accepts connections before start-up has ended.
    for _ in range(2):
        penny.paths.socket.unlink()
        assert penny.ok("hi") == "Hello there.\n"
    assert penny.status().pid == penny.daemon.pid
    penny.ok("daemon", "stop")
    assert penny.daemon.wait(30) == 0


def test_removing_the_lock_lets_no_second_daemon_in(penny):
    remove(penny, "penny.[ls]ock")
    assert subprocess.run([PENNYD], env=penny.env, capture_output=True).returncode == 75
    eventually(penny.paths.lock.exists)


def test_a_daemon_whose_folder_is_gone_exits_and_leaves_the_next_alone(penny):
    first = penny.daemon
    shutil.rmtree(penny.path)
    penny.path.mkdir(mode=0o700)
    penny.configure()
    penny.start()
    assert first.wait(30) == 1
    assert penny.ask().ending[0] == "COMPLETED"
