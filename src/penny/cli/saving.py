"""Writes the files that users ask for: private, whole or not at all, and with no draft left behind."""

import argparse
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from penny.cli.parsing import usage_error
from penny.paths import Paths, open_private

_DESCRIPTORS = Path("/proc/self/fd")
# Ctrl-C needs no handler: it is an exception.
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


@contextmanager
def new_private_file(path: Path, may_replace: bool) -> Iterator[BinaryIO]:
    target, own = path.resolve(), Paths.from_environment()
    if target.parent == own.data.resolve() and target.name.startswith((own.store.name, own.lock.name)):
        raise usage_error(f"{path} is one of Penny's own files. Choose another name.")
    if target.exists() and not (may_replace and target.is_file()):
        raise usage_error(f"{path} exists. Choose another name{', or add --force' if target.is_file() else ''}.")
    draft = target.with_name(f".penny-{os.urandom(8).hex()}")
    with cleaning_up(partial(_remove, draft)):
        try:
            nameless = _open_nameless(target.parent)
            descriptor = open_private(draft, os.O_WRONLY | os.O_EXCL) if nameless is None else nameless
        except OSError as error:
            raise usage_error(f"cannot write in {target.parent}: {error.strerror}.") from None
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            if nameless is None:
                draft.replace(target)
            elif may_replace and target.exists():  # A link cannot replace a file.
                _give_name(nameless, draft)
                draft.replace(target)
            else:
                _give_name(nameless, target)


@contextmanager
def cleaning_up(remove: Callable[[], object]) -> Iterator[None]:
    """Removes a draft however the command ends, short of SIGKILL."""

    def remove_and_die(number: int, _: object) -> None:
        try:
            remove()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    # A signal that is ignored, as under nohup, stays ignored.
    handled = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, remove_and_die)
    try:
        yield
    finally:
        remove()
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def _open_nameless(folder: Path) -> int | None:
    """A file that not even SIGKILL can leave behind. None where the system or the file system has no such thing."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return None


def _give_name(descriptor: int, path: Path) -> None:
    try:
        # The path is absolute, so src_dir_fd is unused. Without one, Python does not follow the link in /proc.
        os.link(_DESCRIPTORS / str(descriptor), path, src_dir_fd=descriptor)
    except OSError as error:
        raise usage_error(f"cannot write {path}: {error.strerror}.") from None


def _remove(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()
