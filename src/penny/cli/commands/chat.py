"""Talk in the terminal. /help lists the chat's own commands.

Examples:
  penny chat
  penny chat -c
  penny chat -n kitchen -m local
"""

import argparse
import gc
import os

from penny.cli import parsing
from penny.cli.connection import connect, locate_conversation
from penny.cli.output import note
from penny.cli.saving import cleaning_up


def configure(parser: parsing.Parser) -> None:
    parsing.add_conversation_choice(parser)
    parsing.add_model_choice(parser)
    parsing.add_max_cost(parser)
    parsing.add_system(parser)
    parsing.add_raw(parser)


def run(arguments: argparse.Namespace) -> int:
    if not (os.isatty(0) and os.isatty(1)):
        raise parsing.usage_error("chat needs a terminal. In a script or a pipe, use `penny ask`.")
    from penny.cli.chat import drafts
    from penny.cli.chat.loop import converse
    from penny.cli.chat.slash import KEYS
    from penny.cli.chat.state import Chat

    gc.enable()
    chat = Chat(connect(), arguments.profile, arguments.system, arguments.raw, arguments.options, arguments.max_cost)
    conversation = locate_conversation(chat.client, None) if arguments.continue_last else arguments.conversation
    note(f"{KEYS} /help has more.")
    if conversation:
        chat.open(conversation)
    drafts.discard()
    with cleaning_up(drafts.discard):
        converse(chat)
    return 0
