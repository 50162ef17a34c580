"""Stop a running turn. The text so far is kept, and the provider may still bill for the rest.

Examples:
  penny stop
  penny stop 3fa9
"""

import argparse

from penny.cli import parsing
from penny.cli.connection import connect, locate_request
from penny.cli.output import note
from penny.cli.protojson import print_json
from penny.v1 import assistant_pb2 as pb


def configure(parser: parsing.Parser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="a request id; default: the last one")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    client = connect()
    turn = client.stop(locate_request(client, arguments.id))
    if arguments.json:
        print_json(turn)
    elif turn.state == pb.STOPPED:
        note(f"Request {turn.request_id} is stopped.")
    else:
        note(f"Request {turn.request_id} had already ended: {pb.State.Name(turn.state).lower()}.")
    return 0
