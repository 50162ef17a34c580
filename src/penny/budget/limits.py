"""Whether a hold fits the limits, and what to tell the owner when it does not."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from penny.budget.calendar import BudgetDay
from penny.errors import NO_FIX, Fix, PennyError, Reason
from penny.model.events import Notice
from penny.money import WARNING_SHARE, counted_micros, dollars


class Place(NamedTuple):
    """A profile's name, and what it pays for."""

    name: str
    host: str
    model: str


class Scope(Struct, frozen=True):
    """Where a profile stood in the config when it spent. The ledger keeps it, so that no edit gives money back."""

    # The profile, then each one that it extended.
    lineage: tuple[Place, ...] = ()
    # Every profile of that config.
    places: tuple[Place, ...] = ()

    @property
    def host(self) -> str:
        return self.lineage[0].host if self.lineage else ""


class Total(NamedTuple):
    """What one profile has on the books, either today or on the month's other days."""

    profile: str
    scope: Scope
    is_today: bool
    spent: int
    held: int
    unresolved: int


class Meter(NamedTuple):
    limit_micros: int
    spent_micros: int
    held_micros: int
    unresolved_micros: int
    period: str
    resets_at_ms: int


class Allowance(NamedTuple):
    """One `budget` table of the config, in micros. None is no limit."""

    per_turn: int | None
    daily: int | None
    monthly: int | None
    # The profile that sets it, and those that share it by extending that one. Empty for the overall budget.
    owner: str = ""
    members: frozenset[Place] = frozenset()
    # Every enabled profile of the config.
    places: frozenset[Place] = frozenset()

    def covers(self, profile: str) -> bool:
        return not self.owner or any(member.name == profile for member in self.members)

    def counts(self, total: Total) -> bool:
        """Also the spending of a profile that is gone, if one of the members has since taken its place."""
        lineage = total.scope.lineage
        if self.covers(total.profile) or any(place.name == self.owner for place in lineage):
            return True
        gone = [place for place in lineage if place not in self.places]
        names_then, names_now = ({place.name for place in places} for places in (total.scope.places, self.places))
        return any(
            heir.host == old.host
            and (heir.model == old.model or not (heir.name in names_then or old.name in names_now))
            for old in gone
            for heir in self.members.difference(total.scope.places)
        )


def meters(allowance: Allowance, totals: Sequence[Total], today: BudgetDay) -> dict[str, Meter]:
    """The `daily` and `monthly` meters, where the allowance has such a limit."""
    periods = (
        ("daily", allowance.daily, today.day.isoformat(), today.ends_ms),
        ("monthly", allowance.monthly, today.day.isoformat()[:7], today.month_ends_ms),
    )
    found = {}
    for name, limit, period, resets_at_ms in periods:
        if limit is None:
            continue
        counted = [t for t in totals if allowance.counts(t) and (t.is_today or name == "monthly")]
        found[name] = Meter(
            limit_micros=limit,
            spent_micros=sum(total.spent for total in counted),
            held_micros=sum(total.held for total in counted),
            unresolved_micros=sum(total.unresolved for total in counted),
            period=period,
            resets_at_ms=resets_at_ms,
        )
    return found


def admit_hold(
    hold: int, allowances: Sequence[Allowance], totals: Sequence[Total], today: BudgetDay, *, follows_overrun: bool
) -> list[Notice]:
    """Refuse a hold that does not fit. Otherwise return a warning for each limit that is nearly used up."""
    for allowance in allowances:
        if allowance.per_turn is not None and hold > allowance.per_turn:
            raise _too_dear(hold, allowance, "per_turn", allowance.per_turn, follows_overrun)
    gauges = [(a, name, meter) for a in allowances for name, meter in meters(a, totals, today).items()]
    # The limit that frees up last comes first, so that a refusal says when room really returns.
    gauges.sort(key=lambda gauge: (hold <= gauge[2].limit_micros, -gauge[2].resets_at_ms))
    warnings = []
    for allowance, name, meter in gauges:
        used = counted_micros(meter) + hold
        if used > meter.limit_micros:
            raise _no_room(hold, allowance, name, meter)
        if used >= meter.limit_micros * WARNING_SHARE:
            share = f"{used * 100 // meter.limit_micros}% of {_describe(allowance, name, meter.limit_micros)}"
            warnings.append(Notice(f"{share} is used, counting this turn's hold.", Fix("show_budget")))
    return warnings


def _describe(allowance: Allowance, name: str, limit: int) -> str:
    scope = f" for profile '{allowance.owner}'" if allowance.owner else ""
    return f"the {name.replace('_', '-')} budget of {dollars(limit)}{scope}"


def _setting(allowance: Allowance, name: str) -> str:
    table = f"profiles.{allowance.owner}.budget" if allowance.owner else "budget"
    return f"`{name}` under [{table}] in the config"


def _too_dear(hold: int, allowance: Allowance, name: str, limit: int, follows_overrun: bool) -> PennyError:
    fix = "Send less, lower the profile's max_output_tokens or max_context_chars"
    if follows_overrun:
        fix = "An earlier turn cost that much, more than the profile's prices allow for. Correct those"
    return PennyError(
        Reason.BUDGET_EXCEEDED,
        f"this turn needs a hold of {dollars(hold)}, more than {_describe(allowance, name, limit)}. "
        f"{fix}, or raise {_setting(allowance, name)}.",
        limit=name,
        profile=allowance.owner,
        limit_micros=limit,
        needed_micros=hold,
    )


def _no_room(hold: int, allowance: Allowance, name: str, meter: Meter) -> PennyError:
    excess = counted_micros(meter) + hold - meter.limit_micros
    reset = datetime.fromtimestamp(meter.resets_at_ms / 1000)
    if hold > meter.limit_micros:
        ways = ["Waiting will not help: lower the profile's max_output_tokens"]
    else:
        ways = [f"Room returns at {reset:%Y-%m-%d %H:%M}"]
    if meter.held_micros >= excess:
        ways.append("or sooner if running turns cost less than their holds")
    fix = NO_FIX
    if meter.unresolved_micros and meter.held_micros + meter.unresolved_micros >= excess:
        ways.append("or close the unresolved holds")
        fix = Fix("resolve_holds")
    ways.append(f"or raise {_setting(allowance, name)}")
    return PennyError(
        Reason.BUDGET_EXCEEDED,
        f"{_describe(allowance, name, meter.limit_micros)} has no room: {dollars(meter.spent_micros)} spent, "
        f"{dollars(meter.held_micros)} held, {dollars(meter.unresolved_micros)} unresolved, and this turn "
        f"needs {dollars(hold)}. {', '.join(ways)}.",
        fix,
        limit=name,
        profile=allowance.owner,
        needed_micros=hold,
        **meter._asdict(),
    )
