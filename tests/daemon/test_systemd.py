"""The unit, readiness and the watchdog. A stand-in `systemctl` records its calls: no user manager runs here."""

import os
import signal
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from penny.client.launcher import is_listening
from tests.support.home import PENNYD, ROOT, program
from tests.support.provider import Gate, answer

SYSTEMCTL = f"""#!/bin/sh
echo "$2" >> "$HOME/calls"
[ -e "$HOME/no-manager" ] && echo "Failed to connect to bus" >&2 && exit 1
case $2 in start|restart)
  {PENNYD} >/dev/null 2>"$HOME/journal" &
  until grep -qs event=ready "$HOME/journal"; do sleep 0.05; done; rm "$HOME/journal"
esac
"""


@pytest.fixture
def user(home):
    """The default home of a user, with a provider configured and no PENNY_HOME."""
    folder = home.scratch / "me"
    (folder / ".config/penny").mkdir(parents=True)
    (folder / ".config/penny/config.toml").write_bytes(home.paths.config.read_bytes())
    (folder / "systemctl").write_text(SYSTEMCTL)
    (folder / "systemctl").chmod(0o700)
    (folder / "calls").touch()
    home.env = {"HOME": str(folder), "PATH": f'{folder}:{os.defpath}:/odd "100%" $path'}
    yield folder
    home.ok("daemon", "stop")


def test_systemd_accepts_both_forms_of_the_unit(home, user):
    (user / ".local/bin").mkdir(parents=True)
    (user / ".local/bin/pennyd").symlink_to(PENNYD)
    (written := user / "penny.service").write_text(home.ok("daemon", "install", "--print"))
    for unit in (ROOT / "systemd/penny.service", written):
        command = [program("systemd-analyze"), "--user", "verify", unit]
        result = subprocess.run(command, env=home.env | {"XDG_RUNTIME_DIR": str(user)}, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert "penny.service" not in result.stdout + result.stderr, result.stderr


def test_install_takes_over_and_autostart_then_goes_through_systemctl(home, user):
    unit = user / ".config/systemd/user/penny.service"
    home.ok("hi")
    before = home.json("daemon", "status")[0]["pid"]
    home.ok("daemon", "install")
    assert unit.exists()
    assert home.json("daemon", "status")[0]["pid"] != before
    home.ok("daemon", "stop")
    home.ok("hi")
    home.ok("hi", env=home.env | {"PENNY_HOME": str(home.path)})
    assert home.cli("daemon", "install", env=home.env | {"PENNY_HOME": str(home.path)}).returncode == 2
    home.ok("daemon", "uninstall")
    calls = ["daemon-reload", "enable", "restart", "start", "disable", "daemon-reload"]
    assert (user / "calls").read_text().split() == calls
    assert not unit.exists()


def test_without_a_manager_install_undoes_itself_and_autostart_still_works(home, user):
    (user / "no-manager").touch()
    assert "Failed to connect to bus" in home.cli("daemon", "install").stderr
    unit = user / ".config/systemd/user/penny.service"
    assert not unit.exists()
    unit.touch()
    assert home.ok("hi") == "Hello there.\n"
    assert Path(user, ".local/share/penny/penny.sock").stat().st_mode & 0o777 == 0o600


def test_ready_comes_after_reconciliation_and_the_watchdog_is_fed(penny, provider):
    provider.script(answer("a", Gate()))
    penny.begin().until("a")
    penny.kill()
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as manager:
        manager.bind(address := str(penny.scratch / "notify"))
        manager.settimeout(30)
        penny.env |= {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "150000"}
        penny.spawn()
        assert manager.recv(100) == b"READY=1"
        assert penny.sql("SELECT state FROM turns") == [(6,)]
        assert is_listening(penny.paths.socket)
        assert [manager.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        penny.daemon.send_signal(signal.SIGTERM)
        while (message := manager.recv(100)) == b"WATCHDOG=1":
            pass
        assert message == b"STOPPING=1"
        assert penny.daemon.wait(30) == 0
