"""Works out what may come next on a command line, from the commands' own parsers."""

import argparse
from contextlib import suppress

from penny.cli.catalog import COMMANDS
from penny.cli.parsing import load_command
from penny.cli.session import connect, profile_names
from penny.client import PennyError
from penny.limits import MAX_PAGE_SIZE


def candidates(words: list[str]) -> list[str]:
    """The last word is the one being typed. With no candidates, the shell offers file names."""
    *before, typed = words or [""]
    return [word for word in _all(before, typed) if word.startswith(typed)]


def _all(before: list[str], typed: str) -> list[str]:
    if not before and not typed.startswith("-"):
        return list(COMMANDS)
    name = before.pop(0) if before and before[0] in COMMANDS else "ask"
    parser: argparse.ArgumentParser = load_command(name)[1]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction) and before and before[0] in action.choices:
            parser = action.choices[before[0]]
    for action in parser._actions:
        if before and before[-1] in action.option_strings and action.nargs != 0:
            return _values(action)
    if typed.startswith("-"):
        return [option for action in parser._actions for option in action.option_strings]
    return [value for action in parser._actions if not action.option_strings for value in _values(action)]


def _values(action: argparse.Action) -> list[str]:
    with suppress(PennyError):
        if action.metavar == "PROFILE" or action.dest == "extends":
            return profile_names(connect())
        if action.metavar == "CONVERSATION":
            found = connect().conversations(page_size=MAX_PAGE_SIZE).first_page().conversations
            return [each.name for each in found if each.name] + [each.id for each in found[:10] if not each.name]
    return list(action.choices or ())
