"""Delete a conversation from every file that Penny keeps. What it cost stays in the ledger.

The start of an id will do only on a terminal and without --yes, where you see what it matched and confirm.

Examples:
  penny delete 3fa9
  penny delete kitchen --yes
"""

import argparse

from penny.cli import parsing
from penny.cli.chat import drafts
from penny.cli.connection import connect, stored_conversation
from penny.cli.dialog import can_confirm, confirm, unseen_prefix
from penny.cli.output import note, warn
from penny.cli.protojson import print_json
from penny.cli.transcript import label


def configure(parser: parsing.Parser) -> None:
    parsing.add_conversation(parser, required=True)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    client = connect()
    found = stored_conversation(client, arguments.conversation)
    if arguments.conversation not in (found.id, found.name) and (arguments.yes or not can_confirm()):
        raise unseen_prefix(arguments.conversation, found.id)
    if not arguments.yes:
        if not can_confirm():
            raise parsing.usage_error("deleting cannot be undone, and there is no terminal to ask. Add --yes.")
        if not confirm(f"Delete {label(found)} ({found.title}; turns: {found.turn_count}) for good?", False):
            note("Nothing was deleted.")
            return 1
    done = client.delete(conversation=found.id)
    drafts.discard()
    if arguments.json:
        print_json(done)
        return 0
    note(f"Deleted {label(done.deleted)}.")
    for notice in done.notices:
        warn(notice)
    for copy in done.forks:
        warn(f"the fork {label(copy)} still holds some of its text: `penny delete {copy.id}` removes that.")
    for pin in done.global_pins:
        warn(f"global pin {pin.id} still holds its turn {pin.turn}: `penny unpin {pin.id}` removes that.")
    return 0
