"""One module for each command, with `configure(parser)`, and its help as the docstring.

A command has `run(arguments)`, unless it has subcommands: each of those sets `act`. A new one also needs a line in
COMMANDS, which spares importing them all, and a row in `lookalikes`.
"""

EXIT_CTRL_C = 130

# Each command's subcommands.
COMMANDS: dict[str, tuple[str, ...]] = {
    "ask": (),
    "chat": (),
    "replay": (),
    "stop": (),
    "retry": (),
    "context": (),
    "pin": (),
    "unpin": (),
    "list": (),
    "show": (),
    "search": (),
    "fork": (),
    "rename": (),
    "delete": (),
    "export": (),
    "import": (),
    "backup": (),
    "restore": (),
    "budget": ("set", "resolve"),
    "usage": (),
    "setup": (),
    "profile": ("add", "set", "remove", "list", "enable", "disable", "default", "models"),
    "key": ("set", "list", "remove"),
    "doctor": (),
    "completion": (),
    "acp": (),
    "daemon": ("start", "stop", "status", "logs", "install", "uninstall"),
    "help": (),
}
