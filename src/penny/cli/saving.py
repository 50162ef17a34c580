"""Writes the files that users ask for: private, and whole or not at all."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from penny.cli.parsing import usage_error
from penny.paths import Paths


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


@contextmanager
def new_private_file(path: Path, may_replace: bool) -> Iterator[BinaryIO]:
    target, own = path.resolve(), Paths.from_environment()
    if target.parent == own.data.resolve() and target.name.startswith((own.store.name, own.lock.name)):
        raise usage_error(f"{path} is one of Penny's own files. Choose another name.")
    if target.exists() and not (may_replace and target.is_file()):
        raise usage_error(f"{path} exists. Choose another name{', or add --force' if target.is_file() else ''}.")
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".penny-")
    except OSError as error:
        raise usage_error(f"cannot write in {target.parent}: {error.strerror}.") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
