"""A turn is a journal of steps. Each is stored before it runs, and one table says what follows it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import astuple

from penny.model.events import Ending, Outcome, State, Usage


class Action(StrEnum):
    CALL_MODEL = "call_model"
    # Against the turn's JSON Schema. As a step of its own, it leaves the model's cost settled whatever happens.
    CHECK_ANSWER = "check_answer"


class Step(NamedTuple):
    # From 1.
    number: int
    action: Action
    # The ledger's key for its hold, if it spends money.
    hold: int | None = None
    # None while it runs.
    outcome: Outcome | None = None


class Finish(NamedTuple):
    ending: Ending


class Policy(NamedTuple):
    """What a request settles about its steps."""

    has_schema: bool


FIRST_ACTION = Action.CALL_MODEL
# By the last step's action, its state, and whether the turn has a schema. Anything else finishes the turn.
_GOES_ON = {
    (Action.CALL_MODEL, State.COMPLETED, True): Action.CHECK_ANSWER,
}


def next_action(steps: Sequence[Step], policy: Policy) -> Action | Finish:
    last = steps[-1]
    assert last.outcome, "a step must end before the next is chosen"
    ending = last.outcome.ending
    return _GOES_ON.get((last.action, ending.state, policy.has_schema)) or Finish(ending)


def turn_outcome(steps: Sequence[Step], ending: Ending, duration_ms: int | None) -> Outcome:
    """The steps' totals. If one's cost is unknown, so is the turn's."""
    outcomes = [step.outcome for step in steps if step.outcome]
    counts = [astuple(outcome.usage) for outcome in outcomes if outcome.usage]
    costs = [outcome.cost_micros for outcome in outcomes]
    return Outcome(
        ending,
        usage=Usage(*map(sum, zip(*counts, strict=True))) if counts else None,
        cost_micros=None if None in costs else sum(filter(None, costs)),
        overrun=any(outcome.overrun for outcome in outcomes),
        duration_ms=duration_ms,
    )
