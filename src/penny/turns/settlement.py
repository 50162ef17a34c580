"""The transaction that ends a turn: its outcome, its ledger entry and its place in later context, together."""

from collections.abc import Sequence
from typing import NamedTuple

from penny.budget.charges import Report, charge
from penny.budget.pricing import estimate_micros
from penny.model.events import CRASHED, Delta, Ending, Packed
from penny.store import conversations, history, ledger, turns
from penny.store.connection import Db
from penny.store.turns import Turn
from penny.v1 import assistant_pb2 as pb


class Conclusion(NamedTuple):
    """How a turn ended, and what is known of its cost."""

    ending: Ending
    at_ms: int
    duration_ms: int | None = None
    report: Report = Report()


def settle(db: Db, turn: Turn, hold: ledger.Hold, deltas: Sequence[Delta], conclusion: Conclusion) -> pb.Outcome:
    charged = charge(conclusion.report, hold.prices, hold.micros)
    cost = charged.micros
    outcome = pb.Outcome(
        **conclusion.ending._asdict(),
        usage=charged.usage,
        cost_micros=cost,
        overrun=(cost or 0) > hold.micros,
        duration_ms=conclusion.duration_ms,
    )
    turn = turns.finish(db, turn, Packed.of(deltas), outcome)
    estimate = None
    if cost is None:  # Made now, because the text may be deleted before the owner resolves the hold.
        output_bytes = len(turn.answer.encode()) + len(turn.reasoning.encode())
        estimate = min(hold.micros, estimate_micros(hold.prices, hold.prompt_bytes, output_bytes))
    ledger.end_hold(db, turn.hold, hold, charged, conclusion.at_ms, estimate)

    conversation = conversations.get(db, turn.conversation)
    conversations.save(db, history.absorb(db, conversation, turn))
    return outcome


def recover(db: Db, now_ms: int) -> list[Turn]:
    """End the turns that a dead daemon left running. No provider is called."""
    abandoned = turns.running(db)
    for turn in abandoned:
        settle(
            db,
            turn,
            ledger.get_hold(db, turn.hold),
            turns.stored_deltas(db, turn.key),
            Conclusion(CRASHED, now_ms),
        )
    return abandoned
