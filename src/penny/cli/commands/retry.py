"""Ask a turn again, under a new id. The new answer replaces the old one in later context.

Examples:
  penny retry
  penny retry 3fa9 -m anthropic
"""

import argparse
from functools import partial

from penny.cli import parsing
from penny.cli.commands.ask import add_delivery_options, deliver
from penny.cli.connection import connect, locate_request


def configure(parser: parsing.Parser) -> None:
    parser.add_argument("of", nargs="?", metavar="ID", help="the request to repeat; default: the last one")
    parsing.add_system(parser)
    add_delivery_options(parser)


def run(arguments: argparse.Namespace) -> int:
    client, is_last = connect(), arguments.of is None
    submit = partial(
        client.submit,
        retry=is_last,
        continue_last=is_last,
        retry_of="" if is_last else locate_request(client, arguments.of),
    )
    return deliver(client, submit, arguments)
