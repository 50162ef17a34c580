"""Builds each command's parser, and the options that commands share."""

import argparse
import os
import re
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from penny.cli.commands import COMMANDS
from penny.cli.lookalikes import command_advice, nearly, option_advice
from penny.errors import PennyError, Reason

HELP_WIDTH = 100
# -f or --file, perhaps after -c, -e or -x, and the value if that is in the same word.
_FILE_OPTION = re.compile(r"-[cex]*f(.*)|--file(=.*)?", re.DOTALL)


def usage_error(message: str) -> PennyError:
    return PennyError(Reason.INVALID_INPUT, message)


class Parser(argparse.ArgumentParser):
    """Keeps a record of what is added to it, for completion and the manual, since argparse's own is private."""

    def __init__(self, **settings: Any) -> None:
        self.arguments: list[argparse.Action] = []
        self.subcommands: dict[str, Parser] = {}
        super().__init__(formatter_class=_Formatter, allow_abbrev=False, **settings)

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        self.arguments.append(super().add_argument(*names, **settings))
        return self.arguments[-1]

    def one_of(self, *, required: bool = False) -> "Alternatives":
        return Alternatives(self, required=required)

    def add_subcommand(
        self, name: str, summary: str, act: Callable[[argparse.Namespace], None], *, with_json: bool = False
    ) -> "Parser":
        """One must be given, unless this parser has an `act` of its own by then."""
        if not self.subcommands:
            self._chooser = self.add_subparsers(required=self.get_default("act") is None, metavar="COMMAND")
        parser = self.subcommands[name] = self._chooser.add_parser(name, help=summary, description=summary)
        parser.set_defaults(act=act)
        if with_json:
            add_json(parser, default=argparse.SUPPRESS)  # Keeps a --json given before the subcommand.
        return parser

    def error(self, message: str) -> NoReturn:
        name, hint = self.prog.split()[1], f"See `{self.prog} --help`."
        typed = message.partition("invalid choice: '")[2].partition("'")[0]
        if meant := [each for each in COMMANDS[name] if typed and nearly(typed.lower(), each)]:
            raise usage_error(f"did you mean `penny {name} {meant[0]}`?")
        if typed and COMMANDS[name]:  # What was typed may be a key.
            message = f"the commands of `penny {name}` are {', '.join(COMMANDS[name])}"
        if name == "ask" and not message.startswith("argument -o"):
            hint += " Quote a question that has a word starting with a dash, or put `--` before it."
        elif typed or message.startswith(("unknown option", "too many")) or "invalid" in message:
            hint += f" {ask_hint(name)}"
        raise usage_error(f"{message}{'' if message.endswith(('.', '?')) else '.'} {hint}")


class Alternatives:
    """Arguments that exclude each other."""

    def __init__(self, parser: Parser, *, required: bool) -> None:
        self._group = parser.add_mutually_exclusive_group(required=required)
        self._record = parser.arguments

    def add_argument(self, *names: str, **settings: Any) -> None:
        self._record.append(self._group.add_argument(*names, **settings))


def ask_hint(command: str) -> str:
    return f"To ask a question that starts with that word, use `penny ask {command} ...`."


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """A fixed width spares every run the import that measures the terminal."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=36, width=HELP_WIDTH)


def load_command(name: str) -> tuple[ModuleType, Parser]:
    module = import_module(f"penny.cli.commands.{name}{'_' if name == 'import' else ''}")
    description, found, examples = (module.__doc__ or "").partition("Examples:")
    parser = Parser(prog=f"penny {name}", description=description, epilog=found.lower() + examples)
    parser.set_defaults(json=False)
    module.configure(parser)
    return module, parser


def parse(name: str, parser: Parser, words: list[str], *, is_named: bool) -> argparse.Namespace:
    """Options come before or after a text. One in the middle, as in `what does wc -c do`, is probably part of it."""
    takes_text = not COMMANDS[name] and parser.get_default("text") is not None
    end = words.index("--") if takes_text and "--" in words else len(words)
    spelled_out = _with_file_runs(words[:end]) if parser.get_default("file") == [] else words[:end]
    arguments, surplus = parser.parse_known_args(spelled_out)
    arguments.has_file_run = len(spelled_out) > end
    if not is_named and (advice := command_advice(arguments.text, is_likely=_follows_json(words))):
        raise usage_error(f"{advice} Nothing was sent. To send this as a question, start with `penny ask`.")
    if surplus:
        _refuse_surplus(name, parser, surplus)
    if takes_text:
        arguments.text = [*arguments.text, *words[end + 1 :]]
    return arguments


def _follows_json(words: list[str]) -> bool:
    """Most commands take --json, so one that comes straight after it is meant as a command."""
    return len(words) > 1 and words[0] == "--json" and words[1] in COMMANDS


def _with_file_runs(words: list[str]) -> list[str]:
    """The shell turns `-f *.py` into one -f and many names. Each regular file of that run gets its own -f."""
    result: list[str] = []
    awaits_value = is_in_run = False
    for word in words:
        if awaits_value:
            awaits_value = False
        elif option := _FILE_OPTION.fullmatch(word):
            awaits_value, is_in_run = not any(option.groups()), True
        elif is_in_run and not word.startswith("-") and os.path.isfile(word):  # noqa: PTH113 (Path's fails on a long word)
            result.append("-f")
        else:
            is_in_run = False
        result.append(word)
    return result


def _refuse_surplus(name: str, parser: Parser, surplus: list[str]) -> NoReturn:
    """Names an option, but never a value, which may be a key."""
    option = next((found[0] for word in surplus if (found := re.match(r"--[\w-]+|-[A-Za-z]", word))), None)
    if option is None:
        parser.error("too many arguments, or an option in the middle of them")
    if name in ("ask", "chat") and (advice := option_advice(option)):
        parser.error(f"unknown option {option}: {advice}")
    parser.error(f"unknown option {option}")


def add_text(parser: Parser, meaning: str) -> None:
    parser.add_argument("text", nargs="*", default=[], metavar="TEXT", help=meaning)


def add_json(parser: Parser | Alternatives, default: object = False) -> None:
    parser.add_argument(
        "--json", action="store_true", default=default, help="print the RPC's messages as JSON, one a line"
    )


def add_raw(parser: Parser) -> None:
    parser.add_argument("--raw", action="store_true", help="do not render Markdown on a terminal")


def add_extract(parser: Parser) -> None:
    meaning = "print only the first fenced code block, or the whole answer if it has none"
    parser.add_argument("-x", "--extract", action="store_true", help=meaning)


def refuse_together(arguments: argparse.Namespace, option: str, *others: str) -> None:
    """For options that clash with one, but not with each other."""
    for other in others:
        if getattr(arguments, option) and getattr(arguments, other):
            raise usage_error(f"--{option} does not go with --{other}. Leave one of them out.")


def add_conversation_choice(parser: Parser) -> None:
    """Sets `continue_last` and `conversation`."""
    choice = parser.one_of()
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


def add_conversation(parser: Parser, *, required: bool) -> None:
    meaning = "a name, an id, or the start of one" + ("" if required else "; default: the one last used")
    parser.add_argument("conversation", nargs=None if required else "?", metavar="CONVERSATION", help=meaning)


def add_limit(parser: Parser) -> None:
    parser.add_argument("--limit", type=whole_number, default=20, metavar="N", help="how many to show; default: 20")
    parser.add_argument("--all", dest="limit", action="store_const", const=0, help="show them all")


def add_model_choice(parser: Parser) -> None:
    """Sets `profile` and `options`."""
    parser.add_argument(
        "-m",
        "--model",
        "--profile",
        dest="profile",
        type=not_blank,
        metavar="PROFILE",
        help="or PROFILE:MODEL, or a profile's model; default: the conversation's last, else the default",
    )
    parser.add_argument(
        "-o",
        "--option",
        dest="options",
        action="append",
        default=[],
        type=_option,
        metavar="KEY=VALUE",
        help="temperature, reasoning_effort or max_output_tokens, in place of the profile's",
    )


def add_max_cost(parser: Parser) -> None:
    parser.add_argument("--max-cost", type=amount, metavar="DOLLARS", help="the most for a turn, in place of per_turn")


def _option(text: str) -> str:
    """In llm's `-o temperature 0`, the value would otherwise become part of the question."""
    if "=" not in text:
        raise argparse.ArgumentTypeError("write the key and its value as one word, such as `-o temperature=0`")
    return text


def add_system(parser: Parser) -> None:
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
