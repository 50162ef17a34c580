"""Write a consistent copy of the store, even while turns run. It holds neither keys nor config.

`penny restore` makes it the store again.

Examples:
  penny backup ~/penny-backup.db
"""

import argparse
from pathlib import Path

from penny.cli.connection import connect
from penny.cli.output import note
from penny.cli.progress import byte_progress
from penny.cli.saving import add_force, new_private_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="where to write it")
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    with new_private_file(arguments.file, arguments.force) as file, byte_progress("copying") as advance:
        for piece in connect().backup():
            file.write(piece.data)
            advance(file.tell(), piece.total_bytes)
        size = file.tell()
    note(f"Wrote {arguments.file} ({size / 1e6:,.1f} MB).")
    return 0
