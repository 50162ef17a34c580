"""Write conversations as JSON Lines, which `penny import` restores, or as Markdown.

Examples:
  penny export -o everything.jsonl
  penny export kitchen --format markdown
  penny export kitchen -o kitchen.md
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from penny.cli.connection import connect, locate_conversation
from penny.cli.output import one_line, printable, warn
from penny.cli.protojson import to_json
from penny.cli.saving import add_force, new_private_file
from penny.cli.transcript import label, remark, when
from penny.client import Client
from penny.limits import EXPORT_VERSION, MAX_PAGE_SIZE
from penny.v1 import assistant_pb2 as pb


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("conversations", nargs="*", metavar="CONVERSATION", help="default: all, and the global pins")
    parser.add_argument("--format", choices=("jsonl", "markdown"), help="default: jsonl, or markdown for a .md file")
    parser.add_argument("--json", dest="format", action="store_const", const="jsonl", help="the same as --format jsonl")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    client, output = connect(), arguments.output
    chosen = [locate_conversation(client, typed) for typed in arguments.conversations]
    is_markdown = (arguments.format or (output and output.suffix.lower())) in ("markdown", ".markdown", ".md")
    records = _records(client, chosen)
    texts = _markdown(records) if is_markdown else (f"{to_json(record)}\n" for record in records)
    if output and str(output) != "-":
        with new_private_file(output, arguments.force) as file:
            file.writelines(text.encode() for text in texts)
    else:
        sys.stdout.writelines(map(printable, texts) if sys.stdout.isatty() else texts)
    return 0


def _records(client: Client, chosen: list[str]) -> Iterator[pb.ArchiveRecord]:
    yield pb.ArchiveRecord(penny_export=EXPORT_VERSION)
    everything = (each.id for each in client.conversations(oldest_first=True, page_size=MAX_PAGE_SIZE))
    for conversation in chosen or everything:
        yield from _conversation(client, conversation)
    if not chosen:
        yield from (pb.ArchiveRecord(pin=_unnumbered(pin)) for pin in client.pins())


def _conversation(client: Client, conversation: str) -> Iterator[pb.ArchiveRecord]:
    turns = client.turns(conversation=conversation, for_archive=True, page_size=MAX_PAGE_SIZE)
    for number, page in enumerate(turns.pages()):
        if not number:
            yield pb.ArchiveRecord(conversation=page.conversation)
        for turn in page.turns:
            if turn.state == pb.RUNNING:
                warn(f"turn {turn.number} of {label(page.conversation)} is still running, and is left out.")
            else:
                yield pb.ArchiveRecord(turn=turn)
        yield from (pb.ArchiveRecord(pin=_unnumbered(pin)) for pin in page.pins)


def _unnumbered(pin: pb.Pin) -> pb.Pin:
    """A pin's number means nothing in another store."""
    pin.ClearField("id")
    return pin


def _markdown(records: Iterable[pb.ArchiveRecord]) -> Iterator[str]:
    for record in records:
        if record.HasField("conversation"):
            found = record.conversation
            yield f"# {one_line(found.name or found.title)}\n\n{found.id}, {when(found.created_at_ms)}\n\n"
            if found.system:
                yield f"## System\n\n{found.system}\n\n"
        elif record.HasField("turn"):
            turn, model = record.turn, f" ({record.turn.model})" if record.turn.model else ""
            yield f"## You\n\n{turn.text}\n\n## Assistant{model}\n\n{turn.answer}\n\n"
            if text := remark(turn):
                yield f"*[{text}]*\n\n"
        elif record.HasField("pin"):
            yield f"## {'Global pin' if record.pin.is_global else 'Pin'}\n\n{record.pin.text}\n\n"
