"""Whether a hold fits the limits, and what to tell the owner when it does not."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from penny.budget.calendar import BudgetDay
from penny.errors import Fix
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


class Limit(NamedTuple):
    """One limit that a hold must fit."""

    # `per_turn`, `daily` or `monthly`; or `max_cost`, which a request sets in place of the first.
    name: str
    allowance: Allowance
    micros: int
    meter: Meter | None = None

    @property
    def room(self) -> int:
        return self.micros - (counted_micros(self.meter) if self.meter else 0)

    def __str__(self) -> str:
        if self.name == "max_cost":
            return f"the {dollars(self.micros)} allowed for it"
        scope = f" for profile '{self.allowance.owner}'" if self.allowance.owner else ""
        return f"the {self.name.replace('_', '-')} budget of {dollars(self.micros)}{scope}"


def turn_limits(allowances: Sequence[Allowance], max_cost: int | None) -> list[Limit]:
    if max_cost is not None:
        return [Limit("max_cost", allowances[0], max_cost)]
    return [Limit("per_turn", each, each.per_turn) for each in allowances if each.per_turn is not None]


def period_limits(allowances: Sequence[Allowance], totals: Sequence[Total], today: BudgetDay) -> list[Limit]:
    found = ((each, name, meter) for each in allowances for name, meter in meters(each, totals, today).items())
    return [Limit(name, allowance, meter.limit_micros, meter) for allowance, name, meter in found]


def warnings(hold: int, limits: Sequence[Limit]) -> list[Notice]:
    """One for each daily or monthly limit that is nearly used up."""
    used = ((limit, limit.micros - limit.room + hold) for limit in limits if limit.meter)
    return [
        Notice(f"{micros * 100 // limit.micros}% of {limit} is used, counting this turn's hold.", Fix("show_budget"))
        for limit, micros in used
        if micros >= limit.micros * WARNING_SHARE
    ]
