"""Print the completion script for a shell.

Examples:
  eval "$(penny completion bash)"      # in ~/.bashrc
  eval "$(penny completion zsh)"       # in ~/.zshrc, after compinit
  penny completion fish | source       # in ~/.config/fish/config.fish
"""

import argparse

from penny.cli.output import say

# Candidates are read as lines and never expanded: a conversation's name can be any text.
_SCRIPTS = {
    "bash": """\
_penny() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    printf -v word %q "$word"
    COMPREPLY+=("$word")
  done < <(penny completion bash --for "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _penny penny""",
    "zsh": """\
_penny() {
  local -a found
  found=(${(f)"$(penny completion zsh --for "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _penny penny""",
    "fish": """\
function __penny_complete
  set -l typed (commandline -ct)
  set -l found (penny completion fish --for (commandline -opc)[2..] "$typed" 2>/dev/null)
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
    from penny.cli.completing import candidates

    for word in candidates(arguments.words):
        say(word)
    return 0
