"""Give a conversation a name that -n takes.

Examples:
  penny rename kitchen           # the conversation last used
  penny rename 3fa9 kitchen
  penny rename kitchen ""        # takes the name away
"""

import argparse

from penny.cli import parsing
from penny.cli.output import note
from penny.cli.protojson import print_json
from penny.cli.session import connect, locate_conversation
from penny.v1 import assistant_pb2 as pb


def configure(parser: argparse.ArgumentParser) -> None:
    parsing.add_conversation(parser, required=False)
    parser.add_argument("name", metavar="NAME", help="the new name")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    client = connect()
    conversation = locate_conversation(client, arguments.conversation)
    before = client.call(pb.ListTurnsRequest(conversation=conversation, last=1), pb.ListTurnsResponse).conversation
    renamed = client.call(pb.RenameConversationRequest(conversation=conversation, name=arguments.name), pb.Conversation)
    if arguments.json:
        print_json(renamed)
    else:
        note(f"Conversation {renamed.id} " + (f"is now '{renamed.name}'." if renamed.name else "now has no name."))
    if before.name not in ("", renamed.name):
        note(f"Its name was '{before.name}'.")
    return 0
