"""Store, list and remove API keys. A stored key works whoever starts the daemon.

Examples:
  penny key set openai                      # asks for it, hidden
  pass show openai | penny key set openai
  penny key list
"""

import argparse
import sys

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.dialog import ask_secret
from penny.cli.inputs import read_standard_input
from penny.cli.output import note, warn
from penny.cli.protojson import print_json
from penny.cli.tables import print_table


def configure(parser: parsing.Parser) -> None:
    store = parser.add_subcommand("set", "store a key, from a hidden prompt or standard input", _set)
    parser.add_subcommand("list", "list the profiles that have a stored key", _list, with_json=True)
    remove = parser.add_subcommand("remove", "remove a stored key", _remove)
    for command in (store, remove):
        command.add_argument("name", metavar="PROFILE", help="the profile that it belongs to")
    # Taken only to be refused, since argparse would print it back.
    store.add_argument("surplus", nargs="*", help=argparse.SUPPRESS)
    store.add_argument("--value", help=argparse.SUPPRESS)


def _set(arguments: argparse.Namespace) -> None:
    if arguments.surplus or arguments.value is not None:
        raise parsing.usage_error("other users can see a command's arguments. Leave the key out, to be asked for it.")
    is_typed = sys.stdin.isatty()
    key = ask_secret("API key") if is_typed else next(iter(read_standard_input().strip().splitlines()), "")
    if connect().set_key(profile=arguments.name, key=key).is_used:
        note(f"Stored the key for '{arguments.name}'.")
    else:
        warn("the key is stored, but no profile of that name uses it yet. See `penny profile list`.")


def _list(arguments: argparse.Namespace) -> None:
    listed = connect().keys().first_page()
    if arguments.json:
        print_json(listed)
    else:
        print_table([[key.profile, "" if key.is_used else "(unused)"] for key in listed.keys])


def _remove(arguments: argparse.Namespace) -> None:
    connect().remove_key(profile=arguments.name)
    note(f"Removed the key for '{arguments.name}'.")
