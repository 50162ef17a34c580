"""Add history from Penny, ChatGPT, Claude or llm. It costs nothing, and adds nothing twice.

Examples:
  penny import everything.jsonl
  penny import ~/Downloads/chatgpt-export.zip
  penny import "$(llm logs path)"
"""

import argparse
import ctypes
import gc
import json
from dataclasses import asdict
from pathlib import Path

from penny.cli.connection import connect
from penny.cli.output import counted, note, one_line, say, warn
from penny.cli.progress import share_progress
from penny.client import PennyError, Reason
from penny.importers import sources
from penny.importers.sending import Sender, Tally

_LISTED = 20
# From glibc's malloc.h.
_M_ARENA_MAX = -8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="an export: zipped, unpacked, or one file")
    parser.add_argument("--json", action="store_true", help="print the counts, and all that was skipped, as JSON")


def run(arguments: argparse.Namespace) -> int:
    gc.enable()
    _share_one_heap()
    sender, fault = Sender(connect()), None
    for path in arguments.files:
        try:
            with share_progress(path.name) as progress:
                sender.send(sources.read(path, progress))
        except PennyError as error:
            if error.reason != Reason.INVALID_INPUT:
                raise
            fault = error
            break
    sender.flush()
    tally = sender.tally
    if arguments.json:
        print(json.dumps(asdict(tally) | {"skipped": [each._asdict() for each in tally.skipped]}))
    elif tally != Tally() or not fault:
        _report(tally)
    if fault:
        raise fault
    is_useless = tally.skipped and not (tally.conversations or tally.turns or tally.already_here)
    return Reason.INVALID_INPUT.exit_code if is_useless else 0


def _share_one_heap() -> None:
    """glibc reserves 64 MiB of addresses for each of gRPC's threads, which under `ulimit -v` starves the import."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def _report(tally: Tally) -> None:
    remarks = [f"skipped {each.what[:80]}: {each.why}" for each in tally.skipped] + tally.notices
    for remark in remarks[:_LISTED]:
        warn(f"{one_line(remark)}.")
    if len(remarks) > _LISTED:
        note(f"and {len(remarks) - _LISTED} more, which --json lists.")
    say(
        f"Imported {counted(tally.conversations, 'conversation')} and {counted(tally.turns, 'turn')}; "
        f"{tally.already_here:,} already here, {len(tally.skipped):,} skipped."
    )
