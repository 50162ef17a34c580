"""Copy a conversation up to a turn, to take it another way. It prints the copy's id.

Examples:
  penny fork
  penny fork kitchen --turn 3 --name kitchen-b
"""

import argparse
import shlex

from penny.cli import parsing
from penny.cli.connection import connect, locate_conversation
from penny.cli.output import note
from penny.cli.protojson import print_json


def configure(parser: parsing.Parser) -> None:
    parsing.add_conversation(parser, required=False)
    parser.add_argument("--turn", type=parsing.whole_number, metavar="N", help="the last to copy; default: the newest")
    parser.add_argument("--name", default="", metavar="NAME", help="a name for the copy")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    client = connect()
    conversation = locate_conversation(client, arguments.conversation)
    copy = client.fork(conversation=conversation, turn=arguments.turn, name=arguments.name)
    if arguments.json:
        print_json(copy)
    else:
        print(copy.id)
        note(f"Forked at turn {copy.turn_count}. Go on with `penny chat -n {shlex.quote(copy.name or copy.id)}`.")
    return 0
