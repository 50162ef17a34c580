"""Copy a conversation up to a turn, to take it another way. It prints the copy's id.

Examples:
  penny fork
  penny fork kitchen --turn 3 --name kitchen-b
"""

import argparse
import shlex

from penny.cli import parsing
from penny.cli.output import note
from penny.cli.protojson import print_json
from penny.cli.session import connect, locate_conversation
from penny.client import Client
from penny.ids import new_request_id
from penny.v1 import assistant_pb2 as pb


def configure(parser: argparse.ArgumentParser) -> None:
    parsing.add_conversation(parser, required=False)
    parser.add_argument("--turn", type=parsing.whole_number, metavar="N", help="the last to copy; default: the newest")
    parser.add_argument("--name", default="", metavar="NAME", help="a name for the copy")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    client = connect()
    copy = fork(client, locate_conversation(client, arguments.conversation), arguments.turn, arguments.name)
    if arguments.json:
        print_json(copy)
    else:
        print(copy.id)
        note(f"Forked at turn {copy.turn_count}. Go on with `penny chat -n {shlex.quote(copy.name or copy.id)}`.")
    return 0


def fork(client: Client, conversation: str, turn: int | None, name: str = "") -> pb.Conversation:
    request = pb.ForkConversationRequest(conversation=conversation, turn=turn, name=name, request_id=new_request_id())
    return client.call(request, pb.Conversation)
