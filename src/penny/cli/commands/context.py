"""Show the exact prompt that a turn would send, or did send. It costs nothing.

It takes text, files, conversation, model and options as `penny ask` does.
With no text and no conversation, it shows the conversation last used.

Examples:
  penny context
  penny context -c "Which port did we choose?"
  penny context --id nightly-42
"""

import argparse
import sys
from functools import partial

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.inputs import add_inputs, gather_question
from penny.cli.output import printable, say, styled
from penny.cli.protojson import print_json
from penny.cli.tables import bar, print_table
from penny.client import PennyError, Reason
from penny.money import dollars
from penny.v1 import assistant_pb2 as pb

_BAR_WIDTH = 30


def configure(parser: parsing.Parser) -> None:
    add_inputs(parser)
    parsing.add_conversation_choice(parser)
    parsing.add_model_choice(parser)
    parsing.add_system(parser)
    parser.add_argument("--id", type=parsing.not_blank, metavar="ID", help="show what this request sent")
    parser.add_argument("--sizes", action="store_true", help="leave out the prompt itself")
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    arguments.no_stdin |= bool(arguments.id)
    question = gather_question(arguments)
    has_subject = question.text or question.attachments or arguments.conversation or arguments.id
    is_implied = not (has_subject or arguments.continue_last)
    ask_for_preview = partial(
        connect().preview,
        text=question.text,
        attachments=question.attachments,
        conversation=arguments.conversation,
        profile=arguments.profile,
        options=arguments.options,
        system=arguments.system,
        request_id=arguments.id,
    )
    try:
        preview = ask_for_preview(continue_last=arguments.continue_last or is_implied)
    except PennyError as error:
        if not (is_implied and error.reason == Reason.NOT_FOUND):
            raise
        preview = ask_for_preview()
    if arguments.json:
        print_json(preview)
        return 0
    if not arguments.sizes:
        print_messages(preview)
    print_sizes(preview)
    return 0


def print_messages(preview: pb.PreviewContextResponse) -> None:
    for message in preview.messages:
        print(styled(f"--- {message.role}", "2", sys.stdout), printable(message.text), "", sep="\n")


def print_sizes(preview: pb.PreviewContextResponse) -> None:
    bound = preview.max_context_chars
    sizes = [*((part.name, part.chars) for part in preview.parts), ("total", preview.context_chars)]
    print_table([[name, f"{n:,}", bar([(n, "█")], bound, _BAR_WIDTH, "·")] for name, n in sizes], right=(1,))
    say(f"\nProfile {preview.profile} ({preview.model}): a bound of {bound:,} characters.")
    say(f"Hold: {dollars(preview.hold_micros)}. Earlier turns sent whole: {preview.recent_turns}.")
    if preview.summarized_turns:
        say(f"Older turns left out, but for what the summary and recall quote: {preview.summarized_turns}.")
