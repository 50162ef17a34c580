"""The chat's slash commands."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from penny.cli.chat.state import Chat
from penny.cli.commands.context import print_messages, print_sizes
from penny.cli.commands.pin import print_pins
from penny.cli.connection import profile_names
from penny.cli.output import note, say
from penny.cli.parsing import usage_error
from penny.cli.tables import print_table
from penny.cli.transcript import label
from penny.money import dollars
from penny.v1 import assistant_pb2 as pb

KEYS = "Enter sends; Alt-Enter adds a line; Ctrl-X Ctrl-E opens $EDITOR; Ctrl-C stops an answer; Ctrl-D leaves."


class Command(NamedTuple):
    act: Callable[[Chat, str], None]
    argument: str
    meaning: str


def run(chat: Chat, name: str, argument: str) -> None:
    name = {"/exit": "/quit", "/?": "/help"}.get(name.lower(), name.lower())
    if name not in COMMANDS:
        raise usage_error(f"there is no {name}: see /help. To send it as text, put a space before it.")
    COMMANDS[name].act(chat, argument)


def _stop(chat: Chat, _: str) -> None:
    newest = chat.client.locate(conversation=_begun(chat)).request_id
    note(f"The last turn is {pb.State.Name(chat.client.stop(newest).state).lower()}." if newest else "Nothing runs.")


def _profile(chat: Chat, name: str) -> None:
    if name:
        chat.client.preview(profile=name)  # Refuses a bad one now.
        chat.profile = name
        note(f"The next turns use '{name}'.")
    else:
        say(", ".join(profile_names(chat.client)))


def _retry(chat: Chat, profile: str) -> None:
    if chat.refused_text:
        chat.submit(chat.refused_text, profile=profile)
    else:
        _begun(chat)
        chat.submit(retry=True, profile=profile)


def _fork(chat: Chat, turn: str) -> None:
    copy = chat.client.fork(conversation=_begun(chat), turn=_number(turn) if turn else None)
    chat.conversation, chat.refused_text = copy.id, ""
    note(f"Now in {label(copy)}, a fork at turn {copy.turn_count}.")


def _pin(chat: Chat, text: str) -> None:
    if not text:
        print_pins(chat.client, chat.conversation)
        return
    add_pin = partial(chat.client.add_pin, conversation=_begun(chat))
    pin = add_pin(turn=_number(text)) if text.isdecimal() else add_pin(text=text)
    note(f"Pinned. `/unpin {pin.id}` removes it.")


def _unpin(chat: Chat, pin: str) -> None:
    chat.client.remove_pin(id=_number(pin))
    note("Unpinned.")


def _context(chat: Chat, detail: str) -> None:
    preview = chat.preview()
    if detail:
        print_messages(preview)
    print_sizes(preview)


def _cost(chat: Chat, _: str) -> None:
    if chat.conversation:
        page = chat.client.turns(conversation=chat.conversation, last=1, with_cost=True).first_page()
        say(f"This conversation: {dollars(page.cost_micros)}.")
    budget = chat.client.budget()
    for name, meter in (("Today", budget.daily), ("This month", budget.monthly)):
        unresolved = f", and {dollars(meter.unresolved_micros)} unresolved" if meter.unresolved_micros else ""
        say(f"{name}: {dollars(meter.spent_micros)} of {dollars(meter.limit_micros)}{unresolved}.")


def _help(_: Chat, __: str) -> None:
    print_table([[f"{name} {command.argument}", command.meaning] for name, command in COMMANDS.items()])
    say(KEYS)


def _quit(chat: Chat, _: str) -> None:
    chat.is_over = True


def _begun(chat: Chat) -> str:
    if not chat.conversation:
        raise usage_error("this conversation has no turns yet. Ask something first.")
    return chat.conversation


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise usage_error(f"'{text}' is not a number. See /help.")
    return int(text)


COMMANDS = {
    "/new": Command(Chat.switch, "[NAME]", "start a new conversation, or open the one of that name"),
    "/profile": Command(_profile, "[PROFILE]", "switch to a profile or PROFILE:MODEL, or list the profiles"),
    "/retry": Command(_retry, "[PROFILE]", "ask the last question again, even if it was refused"),
    "/stop": Command(_stop, "", "stop a turn that was started elsewhere"),
    "/fork": Command(_fork, "[TURN]", "go on in a copy of this conversation"),
    "/pin": Command(_pin, "[TEXT | TURN]", "keep a fact or a turn in every prompt, or list the pins"),
    "/unpin": Command(_unpin, "PIN", "remove a pin"),
    "/context": Command(_context, "[all]", "show what the next prompt is made of"),
    "/cost": Command(_cost, "", "show what has been spent"),
    "/help": Command(_help, "", "show this"),
    "/quit": Command(_quit, "", "leave"),
}
