"""Make a backup the store. It is checked first, and the old store is kept aside.

Spending and used request ids are carried over from the old store, so nothing is refunded and no id generates again.
Running turns are ended, as at a shutdown.

Examples:
  penny restore ~/penny-backup.db
"""

import argparse
import os
from pathlib import Path

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.dialog import confirm
from penny.cli.output import counted, note, warn
from penny.cli.protojson import print_json
from penny.cli.transcript import when
from penny.client import Client
from penny.client.launcher import restore_without_daemon
from penny.money import dollars
from penny.v1 import assistant_pb2 as pb


def configure(parser: parsing.Parser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `penny backup`, or a store that was kept aside")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    client, path = connect(), str(arguments.file.absolute())
    if not arguments.yes:
        found = _restore(client, path, validate_only=True)
        if not os.isatty(0):
            raise parsing.usage_error("restoring replaces the store, and there is no terminal to ask. Add --yes.")
        if not confirm(f"Replace the store with this backup of {_contents(found)}?", False):
            note("Nothing was changed.")
            return 1
    done = _restore(client, path, validate_only=False)
    if arguments.json:
        print_json(done)
        return 0
    note(f"Restored {_contents(done)}.")
    if done.kept_path:
        carried = f"{dollars(done.carried_micros)} of spending and {counted(done.carried_request_ids, 'request id')}"
        note(
            f"Carried over {carried}. The old store is kept as {done.kept_path}; remove it when you no longer need it."
        )
    for notice in done.notices:
        warn(notice)
    return 0


def _restore(client: Client, path: str, *, validate_only: bool) -> pb.RestoreResponse:
    """A corrupt store keeps the daemon from starting, so none is started."""
    if client.is_own_daemon:
        response = restore_without_daemon(client.paths, path, validate_only=validate_only)
        if response is not None:
            return pb.RestoreResponse.FromString(response)
    return client.restore(path=path, validate_only=validate_only)


def _contents(found: pb.RestoreResponse) -> str:
    last_used = f", last used {when(found.last_used_at_ms)}" if found.conversations else ""
    return f"{counted(found.conversations, 'conversation')} and {counted(found.turns, 'turn')}{last_used}"
