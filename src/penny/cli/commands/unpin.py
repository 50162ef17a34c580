"""Take a pin out of later prompts. `penny pin` lists their numbers.

Examples:
  penny unpin 2
"""

import argparse

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.output import note
from penny.cli.protojson import print_json
from penny.cli.tables import shortened


def configure(parser: parsing.Parser) -> None:
    parser.add_argument("pin", type=parsing.whole_number, metavar="PIN", help="the pin's number")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    pin = connect().remove_pin(id=arguments.pin)
    if arguments.json:
        print_json(pin)
    else:
        note(f"Unpinned: {shortened(pin.text, 70)}")
    return 0
