"""Delete conversations, all or none, from every file that Penny keeps. What they cost stays in the ledger.

The start of an id will do only on a terminal and without --yes, where you see what it matched and confirm.

Examples:
  penny delete 3fa9
  penny delete kitchen garden --yes
  penny delete --before 2026-07-01
"""

import argparse
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta

from penny.cli import parsing
from penny.cli.chat import drafts
from penny.cli.connection import connect, locate_conversation, stored_conversation
from penny.cli.dialog import can_confirm, confirm, unseen_prefix
from penny.cli.output import counted, note, one_line, warn
from penny.cli.protojson import print_json
from penny.cli.transcript import label, when
from penny.client import Client
from penny.errors import PennyError, Reason
from penny.v1 import assistant_pb2 as pb

_Results = Sequence[pb.DeleteConversationResponse]


def configure(parser: parsing.Parser) -> None:
    parser.add_argument("conversations", nargs="*", metavar="CONVERSATION", help="a name, an id, or the start of one")
    parser.add_argument("--before", type=_start_ms, metavar="DAY", help="all that were last used before this day")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    names, before_ms = arguments.conversations, arguments.before
    if bool(names) == (before_ms is not None):
        raise parsing.usage_error("give either conversations or --before DAY. See `penny delete --help`.")
    client = connect()
    if arguments.yes:
        results = _delete_unseen(client, names, before_ms)
    elif not can_confirm():
        _refuse_prefixes(client, names)
        raise parsing.usage_error("deleting cannot be undone, and there is no terminal to ask. Add --yes.")
    else:
        ids = [locate_conversation(client, name) for name in names]
        results = client.delete_many(conversations=ids, used_before_ms=before_ms, dry_run=True).results
        if matched := [each.deleted for each in results]:
            if not _is_confirmed(matched):
                note("Nothing was deleted.")
                return 1
            results = client.delete_many(previewed=matched).results
    drafts.discard()
    if arguments.json:
        for result in results:
            print_json(result)
    elif results:
        _report(results)
    else:
        note(f"No conversation was last used before {when(before_ms)}, so nothing was deleted.")
    return 0


def _start_ms(text: str) -> int:
    try:
        day = date.fromisoformat(text)
        start = datetime.combine(day, time()).timestamp()
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a day. Write it as 2027-01-31") from None
    if day > (tomorrow := date.today() + timedelta(days=1)):  # A slip in the year would match everything.
        raise argparse.ArgumentTypeError(f"{day} is in the future. To delete every conversation, give {tomorrow}")
    return int(start * 1000)


def _delete_unseen(client: Client, names: list[str], before_ms: int | None) -> _Results:
    try:
        if len(names) == 1:  # Only this call tells --json the conversation's system text.
            return [client.delete(conversation=names[0])]
        return client.delete_many(conversations=names, used_before_ms=before_ms).results
    except PennyError as error:
        if error.reason == Reason.NOT_FOUND:
            _refuse_prefixes(client, names)
        raise


def _refuse_prefixes(client: Client, names: list[str]) -> None:
    for name in names:
        found = stored_conversation(client, name)
        if name not in (found.id, found.name):
            raise unseen_prefix(name, found.id)


def _is_confirmed(matched: list[pb.Conversation]) -> bool:
    if len(matched) == 1:
        return confirm(f"Delete {_described(matched[0])} for good?", False)
    note("\n".join(one_line(f"{when(each.updated_at_ms)} {_described(each)}") for each in matched), "0")
    return confirm(f"Delete these {counted(len(matched), 'conversation')} for good?", False)


def _described(conversation: pb.Conversation) -> str:
    return f"{label(conversation)} ({conversation.title}; turns: {conversation.turn_count})"


def _report(results: _Results) -> None:
    is_one = len(results) == 1
    note(f"Deleted {label(results[0].deleted) if is_one else counted(len(results), 'conversation')}.")
    for notice in results[0].notices:
        warn(notice)
    for result in results:
        whose = "its" if is_one else f"{label(result.deleted)}'s"
        for copy in result.forks:
            warn(f"the fork {label(copy)} still holds some of {whose} text: `penny delete {copy.id}` removes that.")
        for pin in result.global_pins:
            warn(f"global pin {pin.id} still holds {whose} turn {pin.turn}: `penny unpin {pin.id}` removes that.")
