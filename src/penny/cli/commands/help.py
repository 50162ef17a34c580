"""List the commands, or explain one.

Examples:
  penny help ask
"""

import argparse

from penny.cli.commands import COMMANDS
from penny.cli.parsing import load_command

_INTRODUCTION = """\
Penny keeps every byte it showed, never reruns a request id, and never starts a turn its budget cannot cover.

usage: penny [-c | -n CONVERSATION] [-m PROFILE] [-s SYSTEM] [-f FILE]... [TEXT]...
       penny COMMAND [--help]

examples:
  penny "Why is the sky blue?"
  penny -c "And at sunset?"
  git diff | penny "Review this"

commands:"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs="?", choices=COMMANDS, metavar="COMMAND", help="default: list them all")


def run(arguments: argparse.Namespace) -> int:
    if arguments.command:
        load_command(arguments.command)[1].print_help()
        return 0
    print(_INTRODUCTION)
    for name in COMMANDS:
        summary = (load_command(name)[1].description or "").split(".")[0]
        print(f"  {name:<12}{summary}")
    return 0
