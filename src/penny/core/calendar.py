"""The budget day: the local date, held steady when the clock or the time zone is changed."""

from datetime import date, datetime, time, timedelta
from typing import NamedTuple

# Time zones lie up to 26 hours apart, so their dates differ by two at most.
_ZONE_SPREAD = timedelta(days=2)


class BudgetDay(NamedTuple):
    day: date
    ends_ms: int
    # When the clock was last found to be set back. What is booked to later days counts in that day and month.
    set_back_on: date = date.min

    @property
    def month_start(self) -> date:
        return self.day.replace(day=1)

    @property
    def month_ends_ms(self) -> int:
        last_day = (self.month_start + timedelta(days=31)).replace(day=1) - timedelta(days=1)
        return max(self.ends_ms, _midnight_after_ms(last_day))


def budget_day(now_ms: int, previous: BudgetDay | None) -> BudgetDay:
    """A day lasts until the midnight it began with, and a small step back does not reopen the one before.

    A larger step is taken at its word, or one wrong clock could freeze the budget for years. It gives nothing
    back either, since what was spent before the step counts on the day that it lands in.
    """
    today = date.fromtimestamp(now_ms / 1000)
    near = previous is not None and abs(today - previous.day) <= _ZONE_SPREAD
    if previous and near and (now_ms < previous.ends_ms or today <= previous.day):
        return previous._replace(ends_ms=max(previous.ends_ms, _midnight_after_ms(previous.day)))
    set_back_on = date.min if previous is None else today if today < previous.day else previous.set_back_on
    return BudgetDay(today, _midnight_after_ms(today), set_back_on)


def _midnight_after_ms(day: date) -> int:
    return int(datetime.combine(day + timedelta(days=1), time()).timestamp() * 1000)
