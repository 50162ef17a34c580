"""The commands, and the guard that keeps a mistyped one from being sent to a model."""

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
    "budget": ("resolve",),
    "usage": (),
    "setup": (),
    "profile": ("add", "list", "enable", "disable", "default", "models"),
    "key": ("set", "list", "remove"),
    "doctor": (),
    "completion": (),
    "acp": (),
    "daemon": ("start", "stop", "status", "logs", "install", "uninstall"),
    "help": (),
}
# Shorter words are one edit away from too much.
_MIN_GUARDED_CHARS = 4
# One slip from a command, but likelier to be meant as they stand.
_ORDINARY_WORDS = (
    "cat dogs expert folk form hat last legs lift lost ping shop slow smart snow star step that top what work"
)
_OTHER_NAMES = {"version": "--version", "history": "list", "ls": "list", "config": "setup"}


def suggestion(words: list[str]) -> str | None:
    """The command that a lone word, or a mistyped command with its subcommand, was probably meant to be."""
    if not 1 <= len(words) <= 2:
        return None
    word, *rest = (word.lower() for word in words)
    if word in _ORDINARY_WORDS.split():
        return None
    if word in _OTHER_NAMES and not rest:
        return _OTHER_NAMES[word]
    for command, subcommands in COMMANDS.items():
        if nearly(word, command) and (not rest or rest[0] in subcommands):
            return " ".join([command, *rest])
    for command, subcommands in COMMANDS.items():
        for subcommand in subcommands:
            if not rest and nearly(word, subcommand):
                return f"{command} {subcommand}"
    return None


def nearly(word: str, name: str) -> bool:
    """Equal, or one swap, slip, missing or extra letter apart."""
    if sorted(word) != sorted(name) and max(len(word), len(name)) < _MIN_GUARDED_CHARS:
        return False
    same = next((i for i, pair in enumerate(zip(word, name, strict=False)) if pair[0] != pair[1]), None)
    if same is None:
        return abs(len(word) - len(name)) <= 1 and word.isalpha()
    word, name = word[same:], name[same:]
    return word[1:] in (name[1:], name) or word == name[1:] or word == name[1::-1] + name[2:]
