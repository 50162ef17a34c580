"""Stored conversations, for people to read."""

import sys
from contextlib import closing
from datetime import datetime

from penny.cli.output import Place, advised, one_line, printable, say, styled
from penny.cli.views import TerminalView
from penny.v1 import assistant_pb2 as pb


def label(conversation: pb.Conversation) -> str:
    return conversation.name or conversation.id


def when(ms: int) -> str:
    return f"{datetime.fromtimestamp(ms / 1000):%Y-%m-%d %H:%M}"


def state_mark(state: pb.State.ValueType) -> str:
    return "" if state in (pb.COMPLETED, pb.STATE_UNSPECIFIED) else pb.State.Name(state).lower()


def remark(turn: pb.Turn, place: Place = "shell") -> str:
    """What a reader must know of an answer that is not whole, or no longer counts."""
    message = advised(turn.outcome.message, turn.outcome.fix, place, request_id=turn.request_id)
    ending = ": ".join(filter(None, [state_mark(turn.state), message]))
    fate = "a better attempt stands" if turn.first_attempt and ending else "replaced by a retry"
    return "; ".join(filter(None, [ending, fate if turn.replaced else ""]))


def print_question(turn: pb.Turn) -> None:
    facts = [f"turn {turn.number}", when(turn.created_at_ms), turn.profile or turn.model, turn.request_id]
    print(styled(one_line(" · ".join(filter(None, facts))), "2", sys.stdout))
    print(styled("> " + printable(turn.text).rstrip().replace("\n", "\n> "), "1", sys.stdout))


def print_turn(turn: pb.Turn, *, raw: bool = False, with_reasoning: bool = False, place: Place = "shell") -> None:
    print_question(turn)
    if with_reasoning and turn.reasoning:
        print(styled(f"(reasoning) {printable(turn.reasoning).strip()}", "2", sys.stdout))
    with closing(TerminalView(raw=raw)) as view:
        view.write(turn.answer)
    if text := remark(turn, place):
        print(styled(f"[{one_line(text)}]", "33", sys.stdout))
    say()
