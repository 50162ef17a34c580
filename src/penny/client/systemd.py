"""The daemon as a systemd user unit."""

import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

from penny.errors import PennyError, Reason
from penny.paths import xdg_folder

UNIT = "penny.service"
DAEMON_COMMAND = (sys.executable, "-P", "-m", "penny.daemon")
# The user manager does not have a shell's environment, and key commands, files and providers depend on these.
_CARRIED = re.compile(r"PATH|XDG_(CONFIG|DATA|STATE|CACHE)_HOME|SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)")
_NEEDS_NO_NEW_PRIVILEGES = re.compile(r"^(?=NoNewPrivileges|LockPersonality|Restrict)", re.MULTILINE)


def unit_path() -> Path:
    return xdg_folder("XDG_CONFIG_HOME", ".config") / "systemd/user" / UNIT


def is_installed() -> bool:
    """The unit serves the default home only."""
    return not os.environ.get("PENNY_HOME") and unit_path().exists()


def unit_text() -> str:
    carried = sorted(f"{name}={value}" for name, value in os.environ.items() if _CARRIED.fullmatch(name))
    lines = [f"ExecStart={' '.join(map(_quoted, DAEMON_COMMAND))}", *(f"Environment={_quoted(v)}" for v in carried)]
    template = Path(__file__).with_name(UNIT).read_text(encoding="utf-8")
    text = re.sub(r"^ExecStart=.*$", lambda _: "\n".join(lines), template, flags=re.MULTILINE)
    # 1Password's command proves itself to its app by being setgid.
    if (op := shutil.which("op")) and Path(op).stat().st_mode & stat.S_ISGID:
        text = _NEEDS_NO_NEW_PRIVILEGES.sub("# ", text)
    return text


def systemctl(*words: str) -> None:
    # Under cron this variable is missing, and systemctl finds the user's manager by it.
    environment = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"} | os.environ
    command = ["systemctl", "--user", *words]
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:
        cause = "this system has no systemctl"
    else:
        if not done.returncode:
            return
        cause = done.stderr.decode(errors="replace").strip().rstrip(".")
    raise PennyError(Reason.DAEMON_UNREACHABLE, f"`{' '.join(command)}` failed: {cause}.")


def _quoted(word: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f]', lambda char: f"\\x{ord(char[0]):02x}", word)
    return '"{}"'.format(escaped.replace("%", "%%"))
