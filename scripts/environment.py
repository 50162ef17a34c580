"""Keeps the Python environment that `scripts/penny` and `scripts/test` run in. Run alone, it sets up for the tests.

This uses only the standard library, and syntax that an old Python can read far enough to say that it is too old.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Not `.venv`, which may be the developer's own: this one is rebuilt without asking.
FOLDER = ROOT / ".venv-scripts"
TEST_EXTRAS = ["local", "dev"]

_CONSTRAINTS = ROOT / ".ci/constraints.txt"
# Present only while the environment is whole.
_RECEIPT = FOLDER / "receipt.json"
_PYTHONS = [sys.executable, "python3.11", "python3.12", "python3.13", "python3.14"]


def run(program, arguments, extras):
    """Become one of the environment's programs."""
    prepare(extras)
    path = str(FOLDER / "bin" / program)
    os.execv(path, [path, *arguments])


def prepare(extras):
    try:
        if not _provides(_receipt(), extras):
            with FOLDER.with_name(FOLDER.name + ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                _install(extras, lock)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"penny: could not set up {FOLDER}: {error}")


def _install(extras, lock):
    receipt = _receipt()
    if _provides(receipt, extras):  # Another run did it while this one waited.
        return
    if receipt:
        _RECEIPT.unlink()
        extras = sorted({*extras, *receipt["extras"]})
    else:
        _step([_find_python(), "-m", "venv", "--clear", FOLDER], lock, "could not make a Python environment")
    print(f"penny: installing its packages in {FOLDER}, once only.", file=sys.stderr)
    pip = [FOLDER / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    _step([*pip, "-c", _CONSTRAINTS, "-e", f".[{','.join(extras)}]"], lock, "pip could not install the packages")
    _RECEIPT.write_text(json.dumps({"root": str(ROOT), "requirements": _requirements(), "extras": extras}))


def _step(command, lock, failure):
    # Standard input and output belong to the program that follows. The step shares the lock, as it may outlive us.
    streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr, "pass_fds": [lock.fileno()]}
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if subprocess.call([str(word) for word in command], cwd=str(ROOT), env=environment, **streams):
        sys.exit(f"penny: {failure}. Fix the error above, and run this again.")


def _receipt():
    """None if the environment is missing or half made, has been moved, or has lost its Python."""
    try:
        receipt = json.loads(_RECEIPT.read_text())
    except (FileNotFoundError, ValueError):
        return None
    return receipt if receipt["root"] == str(ROOT) and (FOLDER / "bin/python").exists() else None


def _provides(receipt, extras):
    return receipt and receipt["requirements"] == _requirements() and set(extras) <= set(receipt["extras"])


def _requirements():
    return hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + _CONSTRAINTS.read_bytes()).hexdigest()


def _find_python():
    def passes(python, code):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return shutil.which(python) and subprocess.call([python, "-c", code], **quiet) == 0

    for python in _PYTHONS:
        if passes(python, "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"):
            return python
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"penny: Python 3.11 or later is needed, and this is {sys.version.split()[0]}. Put one on PATH.")
    sys.exit("penny: this Python lacks its ensurepip module. On Debian and Ubuntu, install python3-venv.")


if __name__ == "__main__":
    prepare(TEST_EXTRAS)
