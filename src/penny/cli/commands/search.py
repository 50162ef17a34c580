"""Find passages that hold all the words, in any form, best first. Any text is a valid query.

Examples:
  penny search sourdough starter
  penny search -n kitchen -- --no-knead
"""

import argparse
import re
import sys

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.output import note, one_line, styled
from penny.cli.protojson import print_json
from penny.cli.transcript import label
from penny.limits import MAX_PAGE_SIZE
from penny.v1 import assistant_pb2 as pb


def configure(parser: parsing.Parser) -> None:
    parsing.add_text(parser, "the words to find")
    parser.add_argument("-n", "--conversation", metavar="CONVERSATION", help="search only this one")
    parsing.add_limit(parser)
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    query = " ".join(arguments.text)
    if not query.strip():
        raise parsing.usage_error("there is nothing to search for. Try `penny search WORDS`.")
    hits = connect().search(query=query, conversation=arguments.conversation, page_size=MAX_PAGE_SIZE)
    for page in hits.pages(arguments.limit):
        if arguments.json:
            print_json(page)
            continue
        for hit in page.hits:
            _print_hit(hit)
        if not page.hits:
            note("Nothing matches.")
    return 0


def _print_hit(hit: pb.SearchHit) -> None:
    place = (
        f"{label(hit.conversation)} · {f'turn {hit.turn} ' if hit.turn else ''}{hit.role} · {hit.conversation.title}"
    )
    line = one_line(hit.snippet)
    if hit.matched:
        words = "|".join(map(re.escape, sorted(hit.matched, key=len, reverse=True)))
        line = re.sub(words, lambda word: styled(word[0], "1;33", sys.stdout), line)
    print(styled(one_line(place), "2", sys.stdout), f"  {line}", sep="\n")
