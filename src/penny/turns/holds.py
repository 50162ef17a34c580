"""Fits a turn's hold into the budget: by lowering a default cap if need be, and otherwise by refusing it."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from penny.budget.calendar import BudgetDay
from penny.budget.limits import Allowance, Limit, period_limits, turn_limits, warnings
from penny.budget.pricing import MOST_BYTES_PER_TOKEN, prompt_token_bound, worst_case_micros
from penny.budget.refusals import refusal
from penny.config.loader import Config
from penny.errors import PennyError
from penny.model.events import Notice
from penny.model.requests import TurnRequest
from penny.money import dollars
from penny.providers.resolve.routes import Route
from penny.store import ledger
from penny.store.connection import Db
from penny.turns.prepare import Plan

# A lower cap is not worth suggesting.
_USEFUL_OUTPUT_TOKENS = 256


class Fitted(NamedTuple):
    plan: Plan
    hold_micros: int
    today: BudgetDay
    notices: list[Notice]


class PromptTooDear(PennyError):
    """A refusal that the provider's count of the prompt might avoid."""


def allowances_of(config: Config, route: Route) -> list[Allowance]:
    return [allowance for allowance in config.allowances if allowance.covers(route.profile.name)]


def fit_hold(db: Db, config: Config, request: TurnRequest, plan: Plan, now_ms: int) -> Fitted:
    profile, today = plan.route.profile, ledger.today(db, now_ms, remember=True)
    overrun = ledger.overrun_micros(db, config.scopes[profile.name], profile.settings.model, plan.route.prices, today)
    if not (plan.hold_micros or overrun):
        return Fitted(plan, 0, today, [])
    allowances = allowances_of(config, plan.route)
    limits = turn_limits(allowances, request.max_cost_micros) + period_limits(
        allowances, ledger.totals(db, today), today
    )
    room = min(limit.room for limit in limits)
    plan = fit_cap(plan, room)
    hold = max(plan.hold_micros, overrun)
    if hold > room:
        raise _refusal(db, plan, hold, limits, today, is_overrun=overrun > max(room, 0))
    return Fitted(plan, hold, today, warnings(hold, limits))


def fit_cap(plan: Plan, room: int) -> Plan:
    """A generous default cap gives way, as far as the route allows, before a turn is refused."""
    least = plan.route.least_output_tokens
    if not least or plan.hold_micros <= room:
        return plan
    return _with_cap(plan, max(least, _largest_cap(plan, room))) if _cap_bounds_cost(plan) else plan


def name_the_next_obstacle(error: PennyError, config: Config, request: TurnRequest, route: Route) -> None:
    """Adds to the refusal of a prompt for its size, if the budget would refuse it next."""
    if chars := int(error.details.get("needed_chars", 0)):
        hold = worst_case_micros(route.prices, chars, route.least_billable_tokens)
        limits = turn_limits(allowances_of(config, route), request.max_cost_micros)
        if passed := next((limit for limit in limits if hold > limit.room), None):
            error.message += f" It may also need {dollars(hold)} held, which does not fit {passed}."


def _refusal(db: Db, plan: Plan, hold: int, limits: list[Limit], today: BudgetDay, *, is_overrun: bool) -> PennyError:
    room = min(limit.room for limit in limits)
    savings = (
        ["correct the profile's prices, which an earlier turn overran"] if is_overrun else list(_savings(plan, room))
    )
    error = refusal(hold, limits, savings, ledger.stopped(db, today), today)
    counted = plan.with_count(plan.prompt_bytes // MOST_BYTES_PER_TOKEN)
    if not is_overrun and counted.hold_micros <= room:
        return PromptTooDear(error.reason, error.message, error.fix, **error.details)
    return error


def _savings(plan: Plan, room: int) -> Iterator[str]:
    sections, route = plan.prompt.sections, plan.route
    history_chars = sections["summary"] + sections["recent"] + sections["recall"]
    history_share = history_chars / max(1, plan.prompt.chars)
    without_history = plan._replace(held_input_tokens=int(plan.max_input_tokens * (1 - history_share)))
    if history_chars and without_history.hold_micros <= room:
        yield "start a new conversation"
    elif plan._replace(held_input_tokens=prompt_token_bound([plan.system, ""])).hold_micros <= room:
        yield "send less"
    if _cap_bounds_cost(plan):
        if (cap := _largest_cap(plan, room)) >= _USEFUL_OUTPUT_TOKENS:
            yield f"lower max_output_tokens to {cap}"
    else:
        assumed = _largest_cap(
            plan._replace(route=route._replace(max_output_tokens=route.billable_output_tokens)), room
        )
        if (reasoning := assumed - route.max_output_tokens) > 0:
            yield f"set max_reasoning_tokens to {reasoning} or less, since this model's reasoning cannot be capped"


def _cap_bounds_cost(plan: Plan) -> bool:
    """False where the hold is for the whole window, whatever the cap."""
    route = plan.route
    return route.billable_output_tokens == route.max_output_tokens + (route.profile.settings.max_reasoning_tokens or 0)


def _largest_cap(plan: Plan, room: int) -> int:
    caps = range(1, plan.route.max_output_tokens + 1)
    return bisect_right(caps, room, key=lambda cap: _with_cap(plan, cap).hold_micros)


def _with_cap(plan: Plan, cap: int) -> Plan:
    route = plan.route
    billable = route.billable_output_tokens - route.max_output_tokens + cap
    return plan._replace(route=route._replace(max_output_tokens=cap, billable_output_tokens=billable))
