"""Reads the user's input, and hands it to a command or a turn."""

import re
from collections.abc import Iterable
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from penny.cli.chat import drafts, slash
from penny.cli.chat.state import Chat
from penny.cli.connection import profile_names
from penny.cli.lookalikes import chat_advice
from penny.cli.output import advised, complain, note
from penny.client import PennyError

_HISTORY_SIZE = 500
# A path such as /etc/hosts is not a command.
_COMMAND = re.compile(r"(/[A-Za-z?]+)(?:\s+(.*))?", re.DOTALL)


def converse(chat: Chat) -> None:
    # Input history is read from the store, so deleting a conversation leaves no copy in a history file.
    asked = chat.client.prompts(page_size=_HISTORY_SIZE).first_page().texts
    session: PromptSession[str] = PromptSession(
        history=InMemoryHistory(list(dict.fromkeys(asked))[::-1]),
        completer=_SlashCompleter(chat),
        key_bindings=_key_bindings(),
        enable_suspend=True,
        tempfile_suffix=".md",
        prompt_continuation="  ",
        reserve_space_for_menu=4,
    )
    while not chat.is_over:
        try:
            _handle(chat, session.prompt("> ", bottom_toolbar=chat.status()))
        except KeyboardInterrupt:
            note("Ctrl-D or /quit leaves.")
        except EOFError:
            return
        except PennyError as error:
            complain(advised(error.message, error.fix, "chat"))


def _handle(chat: Chat, text: str) -> None:
    text = text.encode(errors="replace").decode()
    if command := _COMMAND.fullmatch(text.rstrip()):
        slash.run(chat, command[1], command[2] or "")
    elif text.strip() in ("exit", "quit"):
        chat.is_over = True
    elif advice := chat_advice(text):
        complain(f"{advice} To send it as text, put a space before it.")
    elif text.strip():
        chat.submit(text)


def _key_bindings() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("escape", "enter")
    def add_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @bindings.add("c-x", "c-e")
    def open_editor(event: KeyPressEvent) -> None:
        drafts.edit(event.current_buffer)

    return bindings


class _SlashCompleter(Completer):
    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        name, space, argument = document.text_before_cursor.partition(" ")
        if name.startswith("/") and not space:
            for known, command in slash.COMMANDS.items():
                if known.startswith(name):
                    yield Completion(known, -len(name), display_meta=command.meaning)
        elif name in ("/profile", "/retry"):
            with suppress(PennyError):
                names = profile_names(self._chat.client)
                yield from (Completion(profile, -len(argument)) for profile in names if profile.startswith(argument))
