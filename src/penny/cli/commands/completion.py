"""Print the script with which a shell completes commands, options, profiles and conversations.

Examples:
  eval "$(penny completion bash)"      # in ~/.bashrc
  eval "$(penny completion zsh)"       # in ~/.zshrc, after compinit
  penny completion fish | source       # in ~/.config/fish/config.fish
"""

import argparse
from contextlib import suppress

from penny.cli.commands import COMMANDS
from penny.cli.output import say
from penny.cli.parsing import load_command
from penny.errors import PennyError
from penny.limits import MAX_PAGE_SIZE

# Candidates are read as lines and never expanded: a conversation's name can be any text.
# Each word goes with a space before it, because argparse would keep a bare `--` for itself.
_SCRIPTS = {
    "bash": """\
_penny() {
  local word words=("${COMP_WORDS[@]:1:COMP_CWORD}")
  COMPREPLY=()
  while IFS= read -r word; do
    printf -v word %q "$word"
    COMPREPLY+=("$word")
  done < <(penny completion bash --for "${words[@]/#/ }" 2>/dev/null)
}
complete -o default -F _penny penny""",
    "zsh": """\
_penny() {
  local -a found typed=("${(@Q)words[2,CURRENT]}")
  found=(${(f)"$(penny completion zsh --for " ${^typed[@]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _penny penny""",
    "fish": """\
function __penny_complete
  set -l typed (commandline -ct)
  set -l found (penny completion fish --for " "(commandline -opc)[2..] " $typed" 2>/dev/null)
  if set -q found[1]; printf '%s\\n' $found; else; __fish_complete_path "$typed"; end
end
complete -c penny -f -a '(__penny_complete)'""",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=_SCRIPTS, metavar="SHELL", help="bash, zsh or fish")
    parser.add_argument("--for", dest="words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    if arguments.words is None:
        print(_SCRIPTS[arguments.shell])
        return 0
    *before, typed = [word.removeprefix(" ") for word in arguments.words or [""]]
    start = ""
    if typed.startswith("--") and "=" in typed:
        option, _, typed = typed.partition("=")
        before, start = [*before, option], f"{option}="
    elif typed == "=":  # Bash makes three words of `--by=day`.
        typed = ""
    elif before[-1:] == ["="]:
        before.pop()
    for word in _candidates(before, typed):
        if word.startswith(typed):
            say(start + word)
    return 0


def _candidates(before: list[str], typed: str) -> list[str]:
    """What may come next, by the commands' own parsers. With none, the shell offers file names."""
    if not before and not typed.startswith("-"):
        return list(COMMANDS)
    parser = load_command(before[0] if before and before[0] in COMMANDS else "ask")[1]
    parser = next((parser.subcommands[word] for word in before[1:] if word in parser.subcommands), parser)
    for argument in parser.arguments:
        if before and before[-1] in argument.option_strings and argument.nargs != 0:
            return _values(argument)
    if typed.startswith("-") and "--" not in before:
        alone = [] if before else ["--version"]
        shown = (argument for argument in parser.arguments if argument.help != argparse.SUPPRESS)
        return [*(option for argument in shown for option in argument.option_strings), *alone]
    positional = (argument for argument in parser.arguments if not argument.option_strings)
    return [*parser.subcommands, *(value for argument in positional for value in _values(argument))]


def _values(argument: argparse.Action) -> list[str]:
    from penny.cli.connection import connect, profile_names  # Every new shell asks for the script, which needs no gRPC.

    with suppress(PennyError):
        if argument.metavar == "PROFILE" or argument.dest == "extends":
            return profile_names(connect())
        if argument.metavar == "CONVERSATION":
            found = connect().conversations(page_size=MAX_PAGE_SIZE).first_page().conversations
            return [each.name for each in found if each.name] + [each.id for each in found[:10] if not each.name]
    return list(argument.choices or ())
