"""Writes the text of docs/cli.md from the commands' own parsers."""

import argparse
import textwrap
from collections.abc import Iterator

from penny.cli.chat import slash
from penny.cli.commands import COMMANDS
from penny.cli.parsing import Parser, load_command

_INTRODUCTION = """\
<!-- Written by scripts/generate.py. Edit the commands, or scripts/cli_reference.py. -->

# Command line

Standard output carries the answer alone: byte for byte in a pipe, with a final newline if it lacks one, and as
rendered Markdown on a terminal. Everything else goes to standard error. `--raw` or `NO_COLOR` turns rendering off.
Control characters are always shown on a terminal as visible signs, such as `␛`.

Rendering hides only the marks of emphasis, links, tables and headings of `##` or deeper, and keeps those where the line
reads as a command or formula. Backticks, backslashes and list markers always stay, and a link shows its address. Your
terminal wraps long lines, so each is still one line when you copy it. A table too narrow for its commands is shown as
written.

`--json` prints the [RPC's](rpc.md) messages as proto3 JSON, one a line, with snake_case names, zero values, and
integers as numbers. A cost or usage that is unknown is absent.

- A first word that is a command is that command. Unquoted words that only read as one, such as `penny lsit` or
  llm's `penny keys set work`, get a suggestion, and neither they nor piped input are sent. A question in quotes,
  or after `penny ask`, is sent. Scripts should write `penny ask --no-stdin -- "$TEXT"`.
- `-f` takes the unbroken run of existing regular files after it, so `penny -f src/*.py "Compare these"` sends them
  all, and names them. A folder, any other word, an option or `--` ends the run.
- Options go before or after the text, not in the middle of it.
- "Last used" is kept apart for callers with and without a controlling terminal, and editors move neither. So a cron
  job never captures your `-c`.
- `--id` and `-n` match exactly. Elsewhere, four or more characters of a generated id will do. `delete` and
  `budget resolve` cannot be undone, so they take that only on a terminal, where you confirm what it matched.
- Ctrl-C stops the turn that this command started. When it only follows a turn, as with an `--id` that is already
  running, Ctrl-C leaves that running. Closing the terminal stops no turn.
- When the budget refuses a turn that could go ahead, a terminal offers the way out: close the turns that you stopped
  at their estimates, or pass `per_turn` this once. `y` takes it, and any other key declines. With `--no-stdin` or
  `--json`, in the background, or when standard error is not a terminal, nothing waits: the refusal ends with a
  command to paste.
- Files and piped input must be UTF-8, and a BOM is dropped. Piped text keeps its line endings; a file's become LF.
  An empty pipe gets a warning, and the question goes without it.
- `--schema` takes a file, JSON that starts with `{`, or fields: `"name, age int, bio: one sentence"`. A field is
  `str` unless it says `int`, `float` or `bool`, and all are required. With a field to a line, descriptions may hold
  commas. A lone word is always a file, so write a single field with its type.

| Exit code | Meaning |
|---|---|
| 0 | The turn completed, or the command succeeded |
| 1 | The turn failed, or `doctor` found a fault |
| 2 | Usage or config error |
| 3 | Refused, or not found |
| 4 | The request id was used for something else |
| 5 | The turn was stopped or interrupted |
| 6 | The answer was truncated at the token cap |
| 7 | The daemon cannot be reached or started |
| 130 | Ctrl-C |
| 141 | The output pipe was closed |

## Using an answer

`-x`, on `ask`, `retry` and `replay`, waits for the end of the answer and prints the content of its first fenced
block, or all of it if there is none. The whole answer is stored. As without `-x`, the exit code says whether it was
complete.

`-e` asks for one command, and tells the model the names of your `$SHELL` and your system. It shows the command with
every control or invisible character as a sign, then waits for a key. Keys pressed before that do not count.

| Key | Effect |
|---|---|
| `r` | Runs it with `$SHELL -c`, as you, with no sandbox. The exit code is the command's |
| `e` | Edits it in place. Enter shows the result and asks again |
| `c` | Copies it with `wl-copy`, `xclip`, `xsel`, `pbcopy` or `tmux`, or else through the terminal (OSC 52) |
| Any other | Cancels, with exit code 5 |

When standard output or standard error is not a terminal, or in the background, `-e` only prints the command. An
incomplete answer is neither printed nor offered, and one that holds no command exits 1. To change a command, go on
with `penny -c -e "Only the Python files"`.
"""


def reference() -> str:
    sections = (line for name in COMMANDS for line in _section(load_command(name)[1], "##"))
    return "\n".join([_INTRODUCTION, *sections]).rstrip() + "\n"


def _section(parser: Parser, level: str) -> Iterator[str]:
    description = (parser.description or "").strip()
    yield f"{level} {parser.prog}\n\n{description[0].upper()}{description[1:].removesuffix('.')}.\n"
    if parser.epilog:
        yield f"```sh\n{textwrap.dedent(parser.epilog.removeprefix('examples:')).strip()}\n```\n"
    if parser.prog == "penny chat":
        yield f"{slash.KEYS}\n\n| In the chat | Meaning |\n|---|---|"
        for name, command in slash.COMMANDS.items():
            yield "| `{}` | {} |".format(f"{name} {command.argument}".strip().replace("|", "\\|"), command.meaning)
        yield ""
    listed = [each for each in parser.arguments if each.dest != "help" and each.help != argparse.SUPPRESS]
    if listed:
        yield "| Argument | Meaning |\n|---|---|"
        yield from (f"| `{_spelling(action)}` | {action.help} |" for action in listed)
        yield ""
    for subcommand in parser.subcommands.values():
        yield from _section(subcommand, level + "#")


def _spelling(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else action.metavar or "{" + ",".join(action.choices or ()) + "}"
    shaped = {"?": f"[{value}]", "*": f"[{value}]...", "+": f"{value}..."}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {shaped}".strip()
