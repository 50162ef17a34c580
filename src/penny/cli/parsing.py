"""Builds each command's parser, and the options that commands share."""

import argparse
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from penny.cli.catalog import COMMANDS, nearly
from penny.errors import PennyError, Reason

HELP_WIDTH = 100


def usage_error(message: str) -> PennyError:
    return PennyError(Reason.INVALID_INPUT, message)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        name, hint = self.prog.split()[1], f"See `{self.prog} --help`."
        typed = message.partition("invalid choice: '")[2].partition("'")[0]
        if meant := [each for each in COMMANDS[name] if typed and nearly(typed.lower(), each)]:
            raise usage_error(f"did you mean `penny {name} {meant[0]}`?")
        if name == "ask":
            hint += " Quote a question that has a word starting with a dash, or put `--` before it."
        elif "unrecognized arguments" in message or "invalid" in message:
            hint += f" {ask_hint(name)}"
        raise usage_error(f"{message}. {hint}")


def ask_hint(command: str) -> str:
    return f"To ask a question that starts with that word, use `penny ask {command} ...`."


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """A fixed width spares every run the import that measures the terminal."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=36, width=HELP_WIDTH)


def load_command(name: str) -> tuple[ModuleType, Parser]:
    module = import_module(f"penny.cli.commands.{name}{'_' if name == 'import' else ''}")
    description, found, examples = (module.__doc__ or "").partition("Examples:")
    parser = Parser(
        prog=f"penny {name}",
        description=description,
        epilog=found.lower() + examples,
        formatter_class=_Formatter,
        allow_abbrev=False,
    )
    parser.set_defaults(json=False)
    module.configure(parser)
    return module, parser


def parse(name: str, parser: Parser, words: list[str]) -> argparse.Namespace:
    """Options come before or after a text. One in the middle, as in `what does wc -c do`, is probably part of it."""
    if COMMANDS[name] or parser.get_default("text") is None:
        return parser.parse_args(words)
    end = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:end])
    arguments.text = [*arguments.text, *words[end + 1 :]]
    return arguments


def add_subcommand(
    commands: "argparse._SubParsersAction[Parser]",
    name: str,
    summary: str,
    act: Callable[[argparse.Namespace], None],
    *,
    with_json: bool = False,
) -> Parser:
    parser = commands.add_parser(
        name, help=summary, description=summary, formatter_class=_Formatter, allow_abbrev=False
    )
    parser.set_defaults(act=act)
    if with_json:
        add_json(parser, default=argparse.SUPPRESS)  # Keeps a --json given before the subcommand.
    return parser


def add_text(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("text", nargs="*", default=[], metavar="TEXT", help=meaning)


def add_json(parser: argparse._ActionsContainer, default: object = False) -> None:
    parser.add_argument(
        "--json", action="store_true", default=default, help="print the RPC's messages as JSON, one a line"
    )


def add_raw(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--raw", action="store_true", help="do not render Markdown on a terminal")


def add_conversation_choice(parser: argparse.ArgumentParser) -> None:
    """Sets `continue_last` and `conversation`."""
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "-c",
        "--continue",
        dest="continue_last",
        action="store_true",
        help="continue the conversation last used",
    )
    choice.add_argument(
        "-n", "--conversation", type=not_blank, metavar="CONVERSATION", help="an id or a name; a new name creates it"
    )


def add_conversation(parser: argparse.ArgumentParser, *, required: bool) -> None:
    meaning = "a name, an id, or the start of one" + ("" if required else "; default: the one last used")
    parser.add_argument("conversation", nargs=None if required else "?", metavar="CONVERSATION", help=meaning)


def add_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=whole_number, default=20, metavar="N", help="how many to show; default: 20")
    parser.add_argument("--all", dest="limit", action="store_const", const=0, help="show them all")


def add_profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", "--profile", type=not_blank, metavar="PROFILE", help="default: the conversation's last, else the default"
    )


def add_system(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-s", "--system", metavar="SYSTEM", help="system text; it stays with the conversation")


def whole_number(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**31 - 1}")
    return int(text)


def not_blank(text: str) -> str:
    """An unset shell variable must not quietly stand for the default."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is blank")
    return text


def amount(text: str) -> int:
    from penny.money import parse_dollars  # It brings protobuf, which `penny --version` does without.

    try:
        return parse_dollars(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
