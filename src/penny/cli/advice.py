"""The command for each fix that the daemon names. It is loaded only when there is one to show."""

import shlex
from typing import NamedTuple

from penny.cli.output import Place


class Advice(NamedTuple):
    """`{}` stands for the fix's target."""

    shell: str
    # Empty where chat has no command of its own.
    chat: str = ""
    # Empty unless a command is the only way out of an editor's trouble.
    editor: str = ""


_SETUP = "`penny setup` adds a provider."
_SET_KEY = "`penny key set {}` stores a key."
_REMOVE_KEY = "`penny key remove {}` removes the stored one."
_RESTART = "`penny daemon stop` ends the daemon, and the next command starts it with that shell's environment."

ADVICE = {
    "add_provider": Advice(_SETUP, editor=_SETUP),
    "ask_again": Advice("`penny retry {}` asks again.", "`/retry` asks again."),
    "choose_default_profile": Advice("Run `penny profile default NAME`."),
    "choose_profile": Advice("Name it with -m.", "Name it with `/profile NAME`."),
    "enable_profile": Advice(
        "`penny profile enable {}` enables it, and -m names another.",
        "`penny profile enable {}` enables it, and `/profile NAME` switches to another.",
    ),
    "follow_or_stop": Advice(
        "`penny replay {}` follows it, and `penny stop {}` ends it.",
        "`penny replay {}` follows it, and `/stop` ends it.",
    ),
    "list_conversations": Advice("`penny list` shows the conversations."),
    "list_holds": Advice("`penny budget` lists the unresolved holds."),
    "list_keys": Advice("See `penny key list`."),
    "list_models": Advice("`penny profile models {}` lists the models."),
    "list_pins": Advice("`penny pin` lists the pins.", "`/pin` lists the pins."),
    "list_profiles": Advice("See `penny profile list`."),
    "list_turns": Advice("`penny show` lists a conversation's turns and their ids."),
    "make_backup": Advice("`penny backup` writes such a file."),
    "raise_limit": Advice("`penny budget set {}` raises the limit."),
    "read_log": Advice("`penny daemon logs` shows it."),
    "remove_key": Advice(_REMOVE_KEY),
    "remove_pin": Advice("`penny unpin PIN` removes a pin.", "`/unpin PIN` removes a pin."),
    "replace_profile": Advice("--replace replaces it."),
    "replay": Advice("`penny replay {}` shows its answer."),
    "resolve_holds": Advice("`penny budget resolve --all --estimate` closes the holds at their estimates."),
    "restart_daemon": Advice(_RESTART),
    "restore": Advice("Use `penny restore FILE`."),
    "set_key": Advice(_SET_KEY, editor=_SET_KEY),
    "set_key_or_restart": Advice(f"{_SET_KEY} {_RESTART}", editor=_SET_KEY),
    "set_or_remove_key": Advice(f"{_SET_KEY} {_REMOVE_KEY}", editor=_SET_KEY),
    "show_budget": Advice("See `penny budget`.", "See `/cost`."),
    "show_status": Advice("See `penny daemon status`."),
}


def add_advice(message: str, action: str, target: str, place: Place) -> str:
    advice = ADVICE.get(action, Advice(""))  # A newer daemon may know more actions.
    words = {"shell": advice.shell, "chat": advice.chat or advice.shell, "editor": advice.editor}[place]
    if not words:
        return message
    arguments = f" {shlex.join(target.split())}" if action == "raise_limit" else _argument(target)
    return f"{message.rstrip('.')}. {words.replace(' {}', arguments)}"


def _argument(target: str) -> str:
    if not target:
        return ""
    return f"{' --' * target.startswith('-')} {shlex.quote(target)}"
