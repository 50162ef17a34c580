"""What to tell the owner when a hold does not fit: every obstacle at once, and only the ways out that can work."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from penny.budget.calendar import BudgetDay
from penny.budget.limits import Limit, Total, meters
from penny.errors import NO_FIX, Fix, PennyError, Reason
from penny.money import dollars

_CENT = 10_000


class Stopped(NamedTuple):
    """The unresolved holds of turns that the owner stopped. In their totals, `spent` is the estimate."""

    holds: int
    hold_micros: int
    estimate_micros: int
    totals: Sequence[Total]


def refusal(
    hold: int, limits: Sequence[Limit], savings: Sequence[str], stopped: Stopped, today: BudgetDay
) -> PennyError:
    """`savings` are the ways to make the hold small enough for all the limits."""
    # The period that frees up last comes first, so that the refusal says when room really returns.
    obstacles = sorted(
        (limit for limit in limits if hold > limit.room),
        key=lambda limit: (1, hold <= limit.micros, -limit.meter.resets_at_ms) if limit.meter else (0, False, 0),
    )
    periods = [limit for limit in obstacles if limit.meter]
    needs_max_cost, first = len(periods) < len(obstacles), obstacles[0]
    closing_helps = bool(periods) and all(hold <= limit.room + _relief(limit, stopped, today) for limit in periods)
    resolving_helps = bool(periods) and all(hold <= limit.room + _unresolved(limit) for limit in periods)

    details: dict[str, object] = {"limit": first.name, "profile": first.allowance.owner, "needed_micros": hold}
    details |= first.meter._asdict() if first.meter else {"limit_micros": first.micros}
    if needs_max_cost and (closing_helps or not periods):
        details["max_cost_micros"] = _whole_cents(hold)
    ways = [*savings, f"raise {_listed(_setting(limit) for limit in obstacles)}"]
    if closing_helps:
        details |= {
            "stopped_holds": stopped.holds,
            "stopped_micros": stopped.hold_micros,
            "stopped_estimate_micros": stopped.estimate_micros,
        }
    if resolving_helps:
        which = (
            f"stopped turns' holds at about {dollars(stopped.estimate_micros)}" if closing_helps else "unresolved holds"
        )
        ways.insert(0, f"close the {which}{' and allow this turn more' * needs_max_cost}")
    message = (
        f"this turn needs {dollars(hold)} held, which does not fit {_listed(map(_with_figures, obstacles))}. "
        f"To go on, {', or '.join(ways)}.{'' if needs_max_cost else _when_room_returns(hold, periods)}"
    )
    fix = Fix("resolve_holds") if resolving_helps else _raising(hold, obstacles)
    return PennyError(Reason.BUDGET_EXCEEDED, message, fix, **details)


def _relief(limit: Limit, stopped: Stopped, today: BudgetDay) -> int:
    meter = meters(limit.allowance, stopped.totals, today)[limit.name]
    return meter.unresolved_micros - meter.spent_micros


def _unresolved(limit: Limit) -> int:
    return limit.meter.unresolved_micros if limit.meter else 0


def _with_figures(limit: Limit) -> str:
    if not (meter := limit.meter):
        return str(limit)
    return (
        f"{limit} ({dollars(meter.spent_micros)} spent, {dollars(meter.held_micros)} held, "
        f"{dollars(meter.unresolved_micros)} unresolved)"
    )


def _setting(limit: Limit) -> str:
    if limit.name == "max_cost":
        return "the turn's maximum cost"
    table = f"profiles.{limit.allowance.owner}.budget" if limit.allowance.owner else "budget"
    return f"`{limit.name}` under [{table}]"


def _when_room_returns(hold: int, periods: Sequence[Limit]) -> str:
    if any(hold > limit.micros for limit in periods):
        return " Waiting will not help."
    held = [
        (limit.meter.resets_at_ms, hold <= limit.room + limit.meter.held_micros) for limit in periods if limit.meter
    ]
    sooner = ", or sooner if running turns cost less than their holds" * all(helps for _, helps in held)
    return f" Room returns at {datetime.fromtimestamp(max(held)[0] / 1000):%Y-%m-%d %H:%M}{sooner}."


def _raising(hold: int, obstacles: Sequence[Limit]) -> Fix:
    """Only where one table of the config holds every obstacle."""
    owners = {limit.allowance.owner for limit in obstacles}
    if len(owners) > 1 or any(limit.name == "max_cost" for limit in obstacles):
        return NO_FIX
    needed = {limit.name: _whole_cents(limit.micros - limit.room + hold) for limit in obstacles}
    words = [f"--{name.replace('_', '-')} {micros / 100 / _CENT:.2f}" for name, micros in needed.items()]
    return Fix("raise_limit", " ".join([*words, *(f"-m {owner}" for owner in owners if owner)]))


def _whole_cents(micros: int) -> int:
    return math.ceil(micros / _CENT) * _CENT


def _listed(phrases: Iterable[str]) -> str:
    *earlier, last = phrases
    return f"{', '.join(earlier)} and {last}" if earlier else last
