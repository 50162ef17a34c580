"""The table that decides a turn's next step, and the totals of its steps."""

from itertools import product

import pytest

from penny.model.events import COMPLETED, Ending, Outcome, State, Usage
from penny.model.steps import Action, Finish, Policy, Step, next_action, turn_outcome

CHECK, FINISH = Action.CHECK_ANSWER, "finish"
# Without a schema, and with one.
EXPECTED = {
    (Action.CALL_MODEL, State.COMPLETED): (FINISH, CHECK),
    (Action.CALL_MODEL, State.TRUNCATED): (FINISH, FINISH),
    (Action.CALL_MODEL, State.FAILED): (FINISH, FINISH),
    (Action.CALL_MODEL, State.STOPPED): (FINISH, FINISH),
    (Action.CALL_MODEL, State.INTERRUPTED): (FINISH, FINISH),
    (Action.CHECK_ANSWER, State.COMPLETED): (FINISH, FINISH),
    (Action.CHECK_ANSWER, State.TRUNCATED): (FINISH, FINISH),
    (Action.CHECK_ANSWER, State.FAILED): (FINISH, FINISH),
    (Action.CHECK_ANSWER, State.STOPPED): (FINISH, FINISH),
    (Action.CHECK_ANSWER, State.INTERRUPTED): (FINISH, FINISH),
}


@pytest.mark.parametrize("has_schema", [False, True])
@pytest.mark.parametrize(("action", "state"), list(product(Action, sorted(set(State) - {State.RUNNING}))))
def test_every_pair(action, state, has_schema):
    ending, expected = Ending(state, "WHY"), EXPECTED[action, state][has_schema]
    decided = next_action([Step(1, action, outcome=Outcome(ending))], Policy(has_schema))
    assert decided == (Finish(ending) if expected == FINISH else expected)


def totals(*outcomes):
    steps = [Step(number, Action.CALL_MODEL, outcome=outcome) for number, outcome in enumerate(outcomes, 1)]
    return turn_outcome(steps, COMPLETED, 5)


def test_a_turns_outcome_adds_up_its_steps():
    first, second = Outcome(COMPLETED, Usage(1, 2), 3), Outcome(COMPLETED, Usage(10, 20), 30, overrun=True)
    assert totals(first, second) == Outcome(COMPLETED, Usage(11, 22), 33, True, 5)


def test_one_unknown_cost_makes_the_total_unknown():
    assert totals(Outcome(COMPLETED, cost_micros=3), Outcome(COMPLETED)).cost_micros is None
