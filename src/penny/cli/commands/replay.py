"""Show a stored answer again, or follow one that is still running. It costs nothing.

Examples:
  penny replay
  penny replay -x > script.py
  penny replay 3fa9 --after 12 --json
"""

import argparse

from penny.cli import parsing
from penny.cli.connection import connect, locate_request
from penny.cli.follow import code_alone, follow


def configure(parser: parsing.Parser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="a request id; default: the last one")
    parser.add_argument("--after", type=parsing.whole_number, default=0, metavar="SEQ", help="skip up to this event")
    parsing.add_extract(parser)
    parsing.add_json(parser)
    parsing.add_raw(parser)


def run(arguments: argparse.Namespace) -> int:
    parsing.refuse_together(arguments, "extract", "json", "after")
    client = connect()
    stream = client.replay(locate_request(client, arguments.id), arguments.after)
    extract = code_alone if arguments.extract else None
    return follow(client, stream, as_json=arguments.json, raw=arguments.raw, has_new_id=False, extract=extract)
