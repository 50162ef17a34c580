"""Tells words that read as a command, Penny's or a similar program's, from a question.

A command that is sent to a model costs money, and gives away any key that came with it. So advice never repeats an
argument that could be one.
"""

from itertools import takewhile

from penny.cli.commands import COMMANDS

_VERBS = "list|ls|show|get|set|add|create|new|edit|update|remove|rm|delete|clear|import|path|default"
_KEY = "key|apikey|api-key|secret"

# What was typed, and what does that in Penny. The first row that fits wins. `|` separates spellings, and plurals,
# capitals and slips of the finger need none. `_` is an optional argument, and `...` any number of them. A row that
# starts with `-` is an option, and one that starts with `.` or `!` a line in chat. Where the meaning is empty or
# is not in COMMANDS, Penny has no such command.
_TABLE = {
    # Penny's own.
    "ask _": "ask",
    "chat": "chat",
    "replay _": "replay",
    "stop _": "stop",
    "retry _": "retry",
    "context _": "context",
    "pin _": "pin",
    "unpin _": "unpin",
    "list|ls|history": "list",
    "show _": "show",
    "search ...": "search",
    "fork _": "fork",
    "rename _ _": "rename",
    "delete|rm ...": "delete",
    "export ...": "export",
    "import ...": "import",
    "backup _": "backup",
    "restore _": "restore",
    "undo": "undo",
    "batch _": "batch",
    "approve _": "approve",
    "deny _": "deny",
    "budget resolve _": "budget resolve",
    "budget set _ _": "budget set",
    "budget show _ _": "budget",
    "budget": "budget",
    "resolve": "budget resolve",
    "usage": "usage",
    "setup|config|configure|settings|init|login": "setup",
    f"config|settings {_VERBS} _ _": "setup",
    "profile add _": "profile add",
    "profile set|edit|update _ _": "profile set",
    "profile remove|rm|delete _": "profile remove",
    "profile list": "profile list",
    "profile enable _": "profile enable",
    "profile disable _": "profile disable",
    "profile default _": "profile default",
    "profile models _": "profile models",
    f"profile {_VERBS} _ _": "profile",
    "profile|add|enable|disable|default": "profile",
    f"{_KEY} set|add|store|save|create|new|update ...": "key set PROFILE",
    f"set|add|store|save {_KEY} _ _": "key set PROFILE",
    "auth login|set|add ...": "key set PROFILE",
    f"{_KEY} remove|rm|delete|unset _": "key remove PROFILE",
    f"{_KEY} {_VERBS} _": "key list",
    "key _ _": "key --help",
    "set|remove": "key --help",
    "doctor": "doctor",
    "completion _": "completion",
    "acp": "acp",
    "daemon start|restart": "daemon start",
    "daemon stop": "daemon stop",
    "daemon status": "daemon status",
    "daemon logs": "daemon logs",
    "daemon install": "daemon install",
    "daemon uninstall": "daemon uninstall",
    "daemon|status": "daemon status",
    "start|restart": "daemon start",
    f"template {_VERBS}|loaders _": "template",
    "template": "template",
    f"tool {_VERBS} _ _": "tools",
    "tool": "tools",
    f"gateway {_VERBS} _": "gateway",
    "gateway|serve": "gateway",
    "help _": "help",
    "version": "--version",
    # llm's.
    "prompt _": "ask",
    "model default _": "profile default",
    "model options _ _ _ _": "profile set",
    f"model {_VERBS} _": "profile models",
    "model": "profile models",
    "log backup _": "backup",
    "log path|status": "daemon status",
    "log on|off": "",
    f"log {_VERBS} _": "list",
    "log": "list or daemon logs",
    f"alias {_VERBS} _ _": "profile",
    "alias": "profile",
    f"schema {_VERBS}|dsl _": "ask --schema SCHEMA",
    "schema": "ask --schema SCHEMA",
    f"fragment {_VERBS}|loaders _ _": "ask -f FILE",
    "fragment": "ask -f FILE",
    "openai models": "profile models",
    "openai endpoint ...": "profile add",
    "openai": "setup",
    "install": "daemon install",
    "uninstall": "daemon uninstall",
    "install|uninstall ...": "",
    f"plugin|collection {_VERBS}|install _": "",
    "plugin|collection": "",
    "embed|similar _ _": "",
    "embed-multi|embed-models ...": "",
    # Options of llm, aichat and mods.
    "--key|--api-key|--value": "key set PROFILE",
    "--ask-model|-M|--api|--role|-r|-R|--agent": "-m PROFILE",
    "--session|--save-session|--cid|--title": "-n CONVERSATION",
    "--continue-last|-C": "-c",
    "--code|--extract-last|--xl": "-x",
    "--shell": "-e",
    "--schema-multi": "--schema SCHEMA",
    "--prompt": "-s SYSTEM",
    "--fragment|--attachment|-a": "-f FILE",
    "--list-models|--sync-models|--models|--options": "profile models",
    "--list-roles|--list-agents": "profile list",
    "--list|-l|--list-sessions": "list",
    "--show|--show-last|-S": "show",
    "--delete|-d|--delete-older-than": "delete",
    "--settings|--reset-settings": "setup",
    "--info|--dirs": "daemon status",
    "--dry-run": "context",
    "--usage|-u": "usage",
    "--editor": "chat",
    "--serve": "gateway",
    "--mcp-list|--mcp-list-tools|--tool|-T": "tools",
    "--list-macros|--macro|--save": "template",
    "--version|-v|-V": "--version",
    # Lines in the chats of aichat and llm.
    ".model|.role|.agent": "/profile",
    ".session|.empty|.clear": "/new",
    ".regenerate": "/retry",
    ".info": "/context",
    ".exit|.quit": "/quit",
    ".help|.edit|.set|.save|.file|.prompt|.copy|.continue|.delete|.compress|.macro|.starter": "/help",
    ".rag|.rebuild|.sources|!multi|!end|!edit|!fragment": "/help",
}
_PROGRAMS = ("penny", "llm", "aichat", "mods")
# With one of these among its arguments, a command's name is the start of a sentence.
_SENTENCE_WORDS = """a about after all an and any are as at be before between but by can could did do does each every
example examples explained for from has have how i ideas if in into is it its like me meaning more my near no not of off
on or our over per please should so some than that the their them these they this those through tips to tutorial under
up us using versus vs was we were what when where which who why will with without would you your"""
# One slip from a command, but likelier to be meant as they stand. So are their plurals.
_ORDINARY_WORDS = """
aces acts ads aids alas aliased amps approved apps arias arks arms asps ass atop auks auto aversion bask batched bath
bathes bets bins blog bogs botch botches butch butches cap cask cat catch catches cave chad chai chant chaos chap chapt
char chart cheat chit chow clog coat cogs complexion configured content contest cool cork dad dds defy deleted demon den
dent deplete dewy dins disabled dogs dork eave ebbed ember enabled est exhort expert extort fins fist flog fogs folk
fool for fora ford fore form fort gave gets getup gins gist hat hatch hatches have heap held hell helm hemp hogs how
impart ins instill int jets jogs kegs kelp kens knit lags lases last latch latches lees legs less lets letup lies lift
lilt lint lisp lit lobs logic logo loin long lops loses loss lost lots lows lugs lust mask match matches mist modal mode
modem motel nave nerve nets nit odds pain pans patch patches pave pens pets pies pigs pine ping pink pint pips pis pits
pool pork profiled puns pwns rams rave relay remote removed remover renamed repay reply resolved resolver restored
restorer revolve rims rums sades safe sage sake sale salve same sane sate saved saver saxes scheme score scow searched
searcher seas seat secrete secs sect sees selves sent sere serge series served server servo setting sews shave shoe shoo
shop shore shot shown showy sins sits sittings slave slog slop slow smart snit snore snow sop sore sots sow spin spore
star starch starches stare stark states statue statures statutes stave step stoke stole stomp stone stool stoop stored
storey stories stork storm story stove stow suave suet swerve swop swore tart task tenable that tins togs toil toll too
took toot top tore unable undoes unit unto uses verve vets watch watches wave wets what whelp wins wool work yelp yodel
yogin york
"""
# Shorter words are one slip away from too much.
_MIN_GUARDED_CHARS = 4
# No key is a word this short.
_MAX_REPEATED_CHARS = 12


def command_advice(words: list[str], *, is_likely: bool = False) -> str | None:
    """None for a question. `is_likely` says that a sentence is not to be expected here."""
    if len(words) > 1 and words[0].lower() in _PROGRAMS:
        words = words[1:]
    if not words or len(words[0].split()) != 1:  # Whatever is in quotes is a question.
        return None
    typed = [word.lower() for word in words]
    if words[0] in COMMANDS and len(words) <= 2:
        is_likely = True
    # A word is taken for what it spells before it is taken for a slip.
    for allows_slips in (False, True):
        for row, meant in _TABLE.items():
            if row[0].isalpha() and _fits(typed, row.split(), allows_slips, is_likely):
                is_harmless = len(words) == 2 and words[1].isalpha() and len(words[1]) <= _MAX_REPEATED_CHARS
                takes_it = meant in COMMANDS and row == f"{meant} _"
                return _advice(f"{meant} {words[1]}" if takes_it and is_harmless else meant)
    return None


def option_advice(option: str) -> str | None:
    return next((_advice(meant) for row, meant in _TABLE.items() if option in row.split("|")), None)


def chat_advice(line: str) -> str | None:
    """In a conversation a bare "list" or "show examples" is a reply, so it takes more to read as a command."""
    words = line.split()
    if not words or line[0].isspace():
        return None
    first = words[0].lower()
    if first[0] in ".!":
        return option_advice(first)
    if len(words) == 1:
        return _advice(f"/{first}") if first in ("help", "retry") else None
    if first in _PROGRAMS:
        # Only what comes before any option can be told without that program's parser.
        names = list(takewhile(lambda word: not word.startswith("-"), words[1:]))
        advice = command_advice(names) if names else option_advice(words[1].partition("=")[0]) or _advice("help")
    else:
        typed = [word.lower() for word in words]
        rows = ((row.split(), meant) for row, meant in _TABLE.items() if row.split()[1:2] not in ([], ["_"], ["..."]))
        advice = next((_advice(meant) for row, meant in rows if _fits(typed, row, True, False)), None)
    return advice and f"that reads as a command for the shell, not for the chat: {advice}"


def nearly(word: str, name: str) -> bool:
    """Equal, or one swap, slip, missing or extra letter apart."""
    if sorted(word) != sorted(name) and max(len(word), len(name)) < _MIN_GUARDED_CHARS:
        return False
    return _one_slip_apart(word, name)


def _one_slip_apart(word: str, name: str) -> bool:
    same = next((i for i, pair in enumerate(zip(word, name, strict=False)) if pair[0] != pair[1]), None)
    if same is None:
        return abs(len(word) - len(name)) <= 1 and word.isalpha()
    word, name = word[same:], name[same:]
    return word[1:] in (name[1:], name) or word == name[1:] or word == name[1::-1] + name[2:]


def _fits(typed: list[str], row: list[str], allows_slips: bool, is_likely: bool) -> bool:
    names = [part.split("|") for part in row if part not in ("_", "...")]
    if len(typed) < len(names):
        return False
    slips = []
    for word, spellings in zip(typed, names, strict=False):
        forms = [form for name in spellings for form in (name, f"{name}es" if name[-1] in "sh" else f"{name}s")]
        if word not in forms:
            # With a subcommand to bear it out, a slip in a short name counts too.
            is_near = _one_slip_apart if len(names) > 1 and word[:1] in {form[0] for form in forms} else nearly
            if not (allows_slips and word.isascii() and any(is_near(word, form) for form in forms)):
                return False
            slips.append(word)
    arguments = typed[len(names) :]
    has_room = "..." in row or len(arguments) <= row.count("_")
    is_sentence = _has_any(arguments, _SENTENCE_WORDS)
    if _has_any([*slips, *(slip.removesuffix("s") for slip in slips)], _ORDINARY_WORDS):
        return len(names) > len(slips) and has_room and not _has_any(typed, _SENTENCE_WORDS)
    if len(names) == 1:
        return has_room and (is_likely or bool(slips) or not is_sentence)
    # A command and its subcommand seldom meet by chance.
    return "..." in row or (has_room and len(arguments) <= 1) or not _has_any(typed, _SENTENCE_WORDS)


def _has_any(words: list[str], listed: str) -> bool:
    return bool(words) and not set(words).isdisjoint(listed.split())


def _advice(meant: str) -> str:
    if meant.startswith("/"):
        return f"did you mean {meant}?"
    if meant.startswith("-") or meant.partition(" ")[0] in COMMANDS:
        return f"did you mean {' or '.join(f'`penny {each}`' for each in meant.split(' or '))}?"
    return "that reads as a command that Penny does not have. `penny help` lists those it has."
