"""List conversations, the last used first.

Examples:
  penny list
  penny list --all --json
"""

import argparse

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.output import note
from penny.cli.protojson import print_json
from penny.cli.tables import print_table, shortened
from penny.cli.transcript import state_mark, when
from penny.limits import MAX_PAGE_SIZE


def configure(parser: parsing.Parser) -> None:
    parsing.add_limit(parser)
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    pages = list(connect().conversations(page_size=MAX_PAGE_SIZE).pages(arguments.limit))
    if arguments.json:
        for page in pages:
            print_json(page)
    elif found := [conversation for page in pages for conversation in page.conversations]:
        rows = [
            [c.id, shortened(c.name, 30), when(c.updated_at_ms), str(c.turn_count), state_mark(c.state), c.title]
            for c in found
        ]
        print_table([["id", "name", "used", "turns", "", "title"], *rows], right=(3,))
        if pages[-1].next_page_token:
            note("There are more: use --all.")
    else:
        note('There are no conversations yet. Try `penny "a question"`.')
    return 0
