"""Hands a message to $EDITOR. The file, and whatever the editor puts beside it, stays inside Penny's folder."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from penny.paths import Paths, make_private_folder

if TYPE_CHECKING:
    from prompt_toolkit.buffer import Buffer


def edit(buffer: "Buffer") -> None:
    folder = _all_drafts() / str(os.getpid())
    make_private_folder(folder)
    tempfile.tempdir = str(folder)  # The only way to tell prompt_toolkit where.
    buffer.open_in_editor(validate_and_handle=True).add_done_callback(lambda _: discard())


def discard() -> None:
    """This chat's draft, and those of chats that were killed."""
    with suppress(OSError):
        for folder in _all_drafts().iterdir():
            if folder.name.isdecimal() and not _is_another_process(int(folder.name)):
                shutil.rmtree(folder, ignore_errors=True)


def _all_drafts() -> Path:
    return Paths.from_environment().data / "drafts"


def _is_another_process(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return pid != os.getpid()
