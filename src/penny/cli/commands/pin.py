"""Keep a fact or a turn in every prompt, or list what is pinned.

It applies to the conversation last used, unless -n names another or --global makes it all of them.

Examples:
  penny pin "The database is PostgreSQL 16"
  penny pin --turn 3
  penny pin --global "I prefer metric units"
  penny pin                                    # lists them
"""

import argparse
from functools import partial

from penny.cli import parsing
from penny.cli.connection import connect, locate_conversation
from penny.cli.output import note
from penny.cli.protojson import print_json
from penny.cli.tables import print_table, shortened
from penny.client import Client, PennyError, Reason

_TEXT_CHARS = 90


def configure(parser: parsing.Parser) -> None:
    parsing.add_text(parser, "a fact to pin")
    parsing.add_conversation_choice(parser)
    parser.add_argument("--turn", type=parsing.whole_number, metavar="N", help="pin this turn, question and answer")
    parser.add_argument("--global", dest="is_global", action="store_true", help="for all conversations and profiles")
    parser.add_argument("--list", action="store_true", help="list the pins, as giving nothing to pin does")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    is_turn = arguments.turn is not None
    if bool(arguments.text) + is_turn + arguments.list > 1:
        raise parsing.usage_error("give only one of TEXT, --turn and --list.")
    if len(arguments.text) > 1 or "".join(arguments.text) in ("list", "ls", "remove", "rm"):
        raise parsing.usage_error(
            "put a fact in quotes to pin it. --list lists pins, and `penny unpin` removes one. "
            + parsing.ask_hint("pin")
        )
    client = connect()
    if not (arguments.text or is_turn):
        print_pins(client, "" if arguments.is_global else arguments.conversation or _last(client), arguments.json)
        return 0
    needs_conversation = is_turn or not arguments.is_global
    conversation = (arguments.conversation or locate_conversation(client, None)) if needs_conversation else ""
    add_pin = partial(client.add_pin, conversation=conversation, is_global=arguments.is_global)
    pin = add_pin(turn=arguments.turn) if is_turn else add_pin(text=arguments.text[0])
    if pin.created_name:
        note(f"penny: started a new conversation named '{pin.created_name}'.")
    if arguments.json:
        print_json(pin)
    else:
        scope = "every conversation, on every profile" if pin.is_global else f"conversation {conversation}"
        note(f"Pinned for {scope}. `penny unpin {pin.id}` removes it.")
    return 0


def print_pins(client: Client, conversation: str, as_json: bool = False) -> None:
    listing = client.pins(conversation=conversation)
    if as_json:
        for page in listing.pages():
            print_json(page)
    elif pins := list(listing):
        rows = [[str(p.id), "global" if p.is_global else "conversation", shortened(p.text, _TEXT_CHARS)] for p in pins]
        print_table([["pin", "scope", "text"], *rows], right=(0,))
    else:
        note("Nothing is pinned.")


def _last(client: Client) -> str:
    try:
        return locate_conversation(client, None)
    except PennyError as error:
        if error.reason != Reason.NOT_FOUND:
            raise
        return ""
