"""Print a conversation.

Examples:
  penny show
  penny show kitchen --last 2
"""

import argparse

from penny.cli import parsing
from penny.cli.connection import connect, locate_conversation
from penny.cli.protojson import print_json
from penny.cli.transcript import print_turn
from penny.limits import MAX_PAGE_SIZE


def configure(parser: parsing.Parser) -> None:
    parsing.add_conversation(parser, required=False)
    parser.add_argument("--last", type=parsing.whole_number, default=0, metavar="N", help="only the newest N turns")
    parser.add_argument("--reasoning", action="store_true", help="include the model's reasoning")
    parsing.add_json(parser)
    parsing.add_raw(parser)


def run(arguments: argparse.Namespace) -> int:
    client = connect()
    conversation = locate_conversation(client, arguments.conversation)
    for page in client.turns(conversation=conversation, last=arguments.last, page_size=MAX_PAGE_SIZE).pages():
        if arguments.json:
            print_json(page)
        else:
            for turn in page.turns:
                print_turn(turn, raw=arguments.raw, with_reasoning=arguments.reasoning)
    return 0
