"""Start, stop and inspect the daemon. Other commands start it by themselves.

Examples:
  penny daemon status
  penny daemon logs --lines 20
  penny daemon install
"""

import argparse
import os
import shutil
import subprocess
import time
from collections import deque
from datetime import datetime

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.output import advised, note, say, warn
from penny.cli.protojson import print_json
from penny.client import Client, PennyError, Reason, launcher, systemd
from penny.paths import replace_private_file

STOP_TIMEOUT_S = 30


def configure(parser: parsing.Parser) -> None:
    parser.add_subcommand("start", "start the daemon, unless it is running", _start)
    parser.add_subcommand("stop", "stop the daemon; running turns get a few seconds", _stop)
    parser.add_subcommand("status", "describe the daemon; exit 7 if it is not running", _status, with_json=True)
    logs = parser.add_subcommand("logs", "print the end of the daemon's log", _logs)
    logs.add_argument("--lines", type=parsing.whole_number, default=200, metavar="N", help="default: 200")
    install = parser.add_subcommand("install", "run the daemon from login, as a systemd user unit", _install)
    install.add_argument("--print", action="store_true", help="only print the unit")
    parser.add_subcommand("uninstall", "stop and remove the systemd unit", _uninstall)


def _start(_: argparse.Namespace) -> None:
    note(f"The daemon is running (pid {connect().status().pid}).")


def _stop(_: argparse.Namespace) -> None:
    note("The daemon has stopped." if stop_daemon(connect(autostart=False)) else "The daemon is not running.")


def stop_daemon(client: Client) -> bool:
    """Returns once it has exited, and says whether there was one."""
    was_running = False
    deadline = time.monotonic() + STOP_TIMEOUT_S
    while launcher.is_listening(client.socket) or (client.is_own_daemon and launcher.is_locked(client.paths)):
        if not was_running and launcher.is_listening(client.socket):
            client.shutdown()
            was_running = True
        if time.monotonic() > deadline:
            raise PennyError(Reason.INTERNAL, f"the daemon is still running after {STOP_TIMEOUT_S} s.")
        time.sleep(launcher.POLL_S)
    return was_running


def _status(arguments: argparse.Namespace) -> None:
    client = connect(autostart=False)
    status = client.status()
    if arguments.json:
        print_json(status)
        return
    since = datetime.fromtimestamp(status.started_at_ms / 1000)
    say(f"running  pennyd {status.version}, pid {status.pid}, since {since:%Y-%m-%d %H:%M:%S}")
    say(f"turns    {status.running_turns} in progress")
    say(f"socket   {client.socket}\nstore    {status.store_path}\nconfig   {status.config_path}")
    if status.config_error:
        warn(f"new turns are refused: {advised(status.config_error, status.config_fix)}")


def _logs(arguments: argparse.Namespace) -> None:
    if systemd.is_installed() and shutil.which("journalctl"):
        subprocess.run(
            ["journalctl", "--user-unit", systemd.UNIT, "--no-pager", f"--lines={arguments.lines}"], check=False
        )
        return
    log = connect(autostart=False).paths.log
    if not log.exists():
        note(f"There is no log at {log}. A daemon run as `pennyd` logs to its own standard error.")
        return
    with log.open(errors="replace") as lines:
        say("".join(deque(lines, arguments.lines)).rstrip("\n"))


def _install(arguments: argparse.Namespace) -> None:
    if arguments.print:
        print(systemd.unit_text(), end="")
        return
    _require_default_home()
    path, was_installed = systemd.unit_path(), systemd.is_installed()
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_private_file(path, systemd.unit_text())
    try:
        systemd.systemctl("daemon-reload")
        systemd.systemctl("enable", systemd.UNIT)
    except PennyError as error:
        if not was_installed:
            path.unlink()
        raise PennyError(
            error.reason, f"{error.message} Penny works without it: any command starts the daemon."
        ) from None
    stop_daemon(connect(autostart=False))
    systemd.systemctl("restart", systemd.UNIT)
    note(f"Installed {path}. The daemon is running, and will start at login.")


def _uninstall(_: argparse.Namespace) -> None:
    _require_default_home()
    if not systemd.is_installed():
        note("The unit is not installed.")
        return
    systemd.systemctl("disable", "--now", systemd.UNIT)
    systemd.unit_path().unlink(missing_ok=True)
    systemd.systemctl("daemon-reload")
    note("Removed the unit. Commands will start the daemon by themselves.")


def _require_default_home() -> None:
    if os.environ.get("PENNY_HOME") or os.environ.get("PENNY_SOCKET"):
        raise parsing.usage_error("the unit serves the default home only. Unset PENNY_HOME and PENNY_SOCKET.")
