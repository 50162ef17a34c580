"""Only the owner gets in, and secrets stay where they belong."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from penny.paths import EXIT_CANNOT_START
from tests.support.home import PENNYD
from tests.support.provider import RESET, Gate, Reply, answer, chunk, event, http_error

NOBODY = 65534
KEY, PROMPT = "sk-marker-key-93f1", "marker-prompt-27c4"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")


@contextmanager
def another_user():
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


@as_root
def test_another_user_reaches_nothing_whatever_the_umask(home):
    for folder in (home.scratch, home.path):
        folder.chmod(0o777)
    home.ok("key", "set", "test", stdin=KEY, umask=0)
    home.ok("hi", umask=0)
    kept = [home.paths.store, home.path / "penny.db-wal", home.paths.log, home.paths.keys / "test"]
    for _ in range(2):
        with another_user(), socket.socket(socket.AF_UNIX) as probe:
            for attempt in [lambda: probe.connect(str(home.paths.socket)), *(path.read_bytes for path in kept)]:
                with pytest.raises(PermissionError):
                    attempt()
        home.path.chmod(0o777)  # Each file must also hold on its own.


def assert_refused(home, words):
    result = home.cli("hi")
    assert result.returncode == 7, result.stderr
    assert words in result.stderr, result.stderr
    daemon = subprocess.run([PENNYD], env=home.env, capture_output=True, text=True, timeout=30)
    assert daemon.returncode == EXIT_CANNOT_START
    assert words in daemon.stderr


@as_root
def test_a_folder_or_link_that_someone_else_owns_is_refused(home):
    os.chown(home.path, NOBODY, NOBODY)
    assert_refused(home, "belongs to another user")
    os.chown(home.path, 0, 0)
    (link := home.scratch / "link").symlink_to(home.path)
    os.lchown(link, NOBODY, NOBODY)
    home.env["PENNY_HOME"] = str(link)
    assert_refused(home, "belongs to another user")


@pytest.mark.parametrize("name", ["penny.sock", "penny.db", "penny.lock"])
def test_a_planted_symlink_is_refused(home, name):
    (target := home.scratch / "elsewhere").touch()
    (home.path / name).symlink_to(target)
    assert_refused(home, "symbolic link")
    assert target.read_bytes() == b""


def test_the_daemon_listens_on_no_network_port(penny):
    penny.ask()
    sockets = {str(fd.readlink()) for fd in Path(f"/proc/{penny.daemon.pid}/fd").iterdir()}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    listening = {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
    assert listening
    assert not listening & sockets


def test_a_key_and_a_prompt_leak_on_no_failure_path(home, provider):
    home.start("buggy_decoder").ok("key", "set", "test", stdin=KEY)
    echo = f"you sent {KEY}"
    provider.script(
        http_error(401, echo),
        http_error(400, f"{'x' * 982}{echo}"),
        http_error(500, PROMPT),
        Reply([event({"error": {"message": echo}})]),
        Reply([chunk(PROMPT), event(f"{{{KEY} {PROMPT}")]),
        Reply([chunk(finish=KEY)]),
        Reply([echo.encode()], headers={"Content-Type": KEY}),
        Reply([chunk(PROMPT), RESET]),
        answer(f"CRASH {KEY} {PROMPT}"),
    )
    results = [home.cli("--id", f"r{number}", PROMPT) for number in range(9)]
    assert {result.returncode for result in results} == {1}
    results += [home.cli(*words.split()) for words in ("--id r0 other", "doctor", "profile list --json", "key list")]
    provider.script(http_error(401, echo), answer(PROMPT, Gate()))
    results.append(home.cli("profile", "models"))
    home.begin(PROMPT).until(PROMPT)
    assert KEY.encode() not in Path(f"/proc/{home.daemon.pid}/cmdline").read_bytes()
    home.restart()
    for mistake in (
        f'api_key = "{KEY}"',
        f'api_key_env = "{KEY}"',
        f"api_key_env = {KEY}",
        f'api_key_command = "echo {KEY}; false"',
    ):
        home.configure(others={"wrong": home.profile()})
        home.paths.config.write_text(home.paths.config.read_text() + mistake)
        results += [home.cli("-m", "wrong", PROMPT), home.cli("doctor")]
    home.configure()
    for result in results:
        assert KEY[:9] not in result.stdout + result.stderr
    assert home.files_holding(KEY[:9]) == ["test"]
    assert set(home.files_holding(PROMPT)) <= {"penny.db", "penny.db-wal"}
