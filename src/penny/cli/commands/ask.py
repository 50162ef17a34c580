"""Ask a question and stream the answer. The word `ask` may be left out.

Examples:
  penny "Why is the sky blue?"
  penny -c "And at sunset?"
  penny -f src/*.py "Which of these does the parsing?"
  penny -m ollama:qwen3:8b -o temperature=0 "Name three rivers"
  penny -x "Write a Python script that renames photos by date" > rename.py
  penny -e "Find the ten largest files here"
  penny --schema "name, age int" "Invent a dog"
  git diff | penny -s "Write commit messages." "Describe this change"
  penny ask --no-stdin --id nightly-42 -- "$QUESTION"    # generates once, however often it runs
"""

import argparse
from collections.abc import Callable
from functools import partial

from penny.cli import parsing
from penny.cli.connection import connect, locate_request
from penny.cli.follow import Extract, announce, code_alone, follow
from penny.cli.inputs import PIPED, add_inputs, gather_question
from penny.client import Client, EventStream, PennyError, Reason


def configure(parser: parsing.Parser) -> None:
    add_inputs(parser)
    parsing.add_conversation_choice(parser)
    parsing.add_system(parser)
    meaning = "ask for JSON that follows a JSON Schema: a file, the JSON itself, or fields such as 'name, age int'"
    parser.add_argument("--schema", type=parsing.not_blank, metavar="SCHEMA", help=meaning)
    meaning = "ask for one shell command, then run, edit or copy it with a key"
    parser.add_argument("-e", "--execute", action="store_true", help=meaning)
    add_delivery_options(parser)


def add_delivery_options(parser: parsing.Parser) -> None:
    parsing.add_model_choice(parser)
    parsing.add_max_cost(parser)
    parser.add_argument("--id", metavar="ID", help="the request id; one that is already used replays its answer")
    parser.add_argument("--detach", action="store_true", help="print the request id and return")
    parsing.add_extract(parser)
    parsing.add_json(parser)
    parsing.add_raw(parser)


def run(arguments: argparse.Namespace) -> int:
    parsing.refuse_together(arguments, "execute", "extract", "json", "detach", "schema")
    question = gather_question(arguments)
    if not (question.text or question.attachments):
        raise parsing.usage_error('there is nothing to ask. Try `penny "a question"` or `penny --help`.')
    schema, command = "", None
    if arguments.schema:
        from penny.cli.schema_option import read_schema

        schema = read_schema(arguments.schema)
    if arguments.execute:
        from penny.cli.shell_command import ShellCommand

        command = ShellCommand()
        # As system text it would stay with the conversation, and as the question it would be the title.
        question.attachments.add(name=PIPED, text=command.instruction())
    client = connect()
    submit = partial(
        client.submit,
        text=question.text,
        attachments=question.attachments,
        conversation=arguments.conversation,
        continue_last=arguments.continue_last,
        json_schema=schema,
    )
    if command:
        return deliver(client, submit, arguments, command.extract) or command.offer()
    return deliver(client, submit, arguments)


def deliver(
    client: Client, submit: Callable[..., EventStream], arguments: argparse.Namespace, extract: Extract | None = None
) -> int:
    """`submit` has the question already, and takes the request's other fields."""
    parsing.refuse_together(arguments, "extract", "json", "detach")
    extract = code_alone if arguments.extract else extract
    submit = partial(submit, profile=arguments.profile, system=arguments.system, options=arguments.options)
    stream = submit(request_id=arguments.id, max_cost_micros=arguments.max_cost)
    try:
        return _show(client, stream, arguments, extract)
    except PennyError as error:
        if error.reason != Reason.BUDGET_EXCEEDED:
            raise
        from penny.cli.way_out import WayOut

        way_out = WayOut(error, arguments.max_cost)
    is_script = arguments.json or getattr(arguments, "no_stdin", False)
    if is_script or not way_out.can_be_offered():
        raise way_out.with_commands()
    if not way_out.offer(client, "shell"):
        return Reason.BUDGET_EXCEEDED.exit_code
    return _show(client, submit(request_id=stream.request_id, max_cost_micros=way_out.max_cost), arguments, extract)


def _show(client: Client, stream: EventStream, arguments: argparse.Namespace, extract: Extract | None) -> int:
    has_new_id = arguments.id is None or not _is_used(client, arguments.id)
    if not arguments.detach:
        return follow(client, stream, as_json=arguments.json, raw=arguments.raw, has_new_id=has_new_id, extract=extract)
    event = next(iter(stream))
    announce(stream, event.accepted, has_new_id)
    if arguments.json:
        from penny.cli.protojson import print_json

        print_json(event)
    else:
        print(stream.request_id)
    return 0


def _is_used(client: Client, request_id: str) -> bool:
    """Asked before the Submit, because one that is sent again after a lost connection is a replay either way."""
    try:
        return locate_request(client, request_id) == request_id
    except PennyError as error:
        if error.reason == Reason.DAEMON_UNREACHABLE:
            raise
        return False  # Whatever else is wrong with the id, Submit says it better.
