"""The budget day: the local date, held steady when the clock or the time zone is changed."""

from datetime import date, datetime, time, timedelta
from typing import NamedTuple

# Time zones lie up to 26 hours apart, so their dates differ by two at most.
_ZONE_SPREAD = timedelta(days=2)
_MAX_CARRIES = 64
_HALF_DAY_MS = 12 * 3_600_000


class Carry(NamedTuple):
    """What is booked to the days from `first` to `last` also counts on the day `into`."""

    into: date
    first: date
    last: date


class BudgetDay(NamedTuple):
    day: date
    ends_ms: int
    carries: tuple[Carry, ...] = ()

    @property
    def month_start(self) -> date:
        return self.day.replace(day=1)

    @property
    def month_ends_ms(self) -> int:
        last_day = (self.month_start + timedelta(days=31)).replace(day=1) - timedelta(days=1)
        return max(self.ends_ms, _midnight_after_ms(last_day))

    def counted_since(self, start: date) -> list[tuple[date, date]]:
        """The runs of booked days that count in the period from `start` to today. They may overlap."""
        carried = [(first, last) for into, first, last in self.carries if start <= into <= self.day]
        return [(start, self.day), *carried]


def budget_day(now_ms: int, previous: BudgetDay | None) -> BudgetDay:
    """A day lasts until the midnight it began with, and a small step back does not reopen the one before.

    A larger step is taken at its word, or one wrong clock could freeze the budget for years. It gives nothing
    back either: the two days are really one, so each counts the other's spending.
    """
    today = date.fromtimestamp(now_ms / 1000)
    if previous is None:
        return BudgetDay(today, _midnight_after_ms(today))
    if abs(today - previous.day) <= _ZONE_SPREAD and (now_ms < previous.ends_ms or today <= previous.day):
        return previous._replace(ends_ms=max(previous.ends_ms, _midnight_after_ms(previous.day)))
    carries = tuple(dict.fromkeys([*previous.carries, *_new_carries(previous, today)]))
    # A clock set back to just before midnight must not open a new day a moment later.
    ends_ms = max(_midnight_after_ms(today), now_ms + _HALF_DAY_MS if today < previous.day else 0)
    return BudgetDay(today, ends_ms, carries[-_MAX_CARRIES:])


def _new_carries(left: BudgetDay, today: date) -> list[Carry]:
    is_return = any(carry.into == today for carry in left.carries)
    if today > left.day and not is_return:
        return []
    runs = left.counted_since(left.day)
    carries = [Carry(today, first, last) for first, last in runs]
    if today < left.day:
        carries += [Carry(today, today, left.day), *(Carry(last, today, today) for _, last in runs)]
    return carries


def _midnight_after_ms(day: date) -> int:
    return int(datetime.combine(day + timedelta(days=1), time()).timestamp() * 1000)
