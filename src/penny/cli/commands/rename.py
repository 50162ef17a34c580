"""Give a conversation a name that -n takes.

Examples:
  penny rename kitchen           # the conversation last used
  penny rename 3fa9 kitchen
  penny rename kitchen ""        # takes the name away
"""

import argparse

from penny.cli import parsing
from penny.cli.connection import connect, stored_conversation
from penny.cli.output import note
from penny.cli.protojson import print_json


def configure(parser: parsing.Parser) -> None:
    parsing.add_conversation(parser, required=False)
    parser.add_argument("name", metavar="NAME", help="the new name")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    client = connect()
    before = stored_conversation(client, arguments.conversation)
    renamed = client.rename(conversation=before.id, name=arguments.name)
    if arguments.json:
        print_json(renamed)
    else:
        note(f"Conversation {renamed.id} " + (f"is now '{renamed.name}'." if renamed.name else "now has no name."))
    if before.name not in ("", renamed.name):
        note(f"Its name was '{before.name}'.")
    return 0
