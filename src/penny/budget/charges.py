"""What a hold is closed at, given what the provider reported and how much of that can be believed."""

from typing import Literal, NamedTuple

from penny.budget.pricing import Prices, cost_micros
from penny.model.events import Usage
from penny.money import MICROS_PER_DOLLAR

Kind = Literal["settled", "released", "unresolved"]

# Room for a gateway's hidden prompt, reasoning and fees. A report that needs more is a provider's bug.
_UNEXPLAINED_TOKENS = 100_000
_UNEXPLAINED_MICROS = 100 * MICROS_PER_DOLLAR
# What later turns hold once a profile that is said to be free has claimed an unbelievable cost.
_DOUBTED_MICROS = MICROS_PER_DOLLAR


class Report(NamedTuple):
    """What is known of a call's cost, and the most tokens that its hold allowed for."""

    generated_nothing: bool = False
    usage: Usage | None = None
    micros: int | None = None
    # The provider's documents define `micros`.
    is_official: bool = False
    max_input_tokens: int = 0
    max_output_tokens: int = 0
    # As the response names them, if it does.
    tier: str = ""
    region: str = ""
    # When the call ended, or 0 if that is not known.
    ended_ms: int = 0


class Charge(NamedTuple):
    kind: Kind
    # None is unknown.
    micros: int | None
    usage: Usage | None = None
    # What later holds for the same model must cover, if this one did not.
    overrun_micros: int = 0


def charge(report: Report, prices: Prices, hold_micros: int) -> Charge:
    if report.generated_nothing:
        return Charge("released", 0)
    usage, reported = report.usage, report.micros
    if (reported or 0) > hold_micros + _UNEXPLAINED_MICROS:
        return Charge("unresolved", None, overrun_micros=0 if hold_micros else _DOUBTED_MICROS)
    if usage and not _is_believable(usage, report):
        # A cost beside such counts is no better than they are, unless there is no hold to stand in for it.
        usage, reported = None, None if hold_micros else reported
    if report.is_official and reported is not None:
        cost = reported
    elif usage and (served := prices.as_served(report.tier, report.region, report.ended_ms)):
        cost = max(cost_micros(served, usage), reported or 0)
    elif (reported or 0) >= hold_micros:
        cost = reported or 0
    else:
        return Charge("unresolved", None)
    return Charge("settled", cost, usage, cost if cost > hold_micros else 0)


def _is_believable(usage: Usage, report: Report) -> bool:
    return (
        usage.input_tokens <= report.max_input_tokens + _UNEXPLAINED_TOKENS
        and usage.output_tokens <= report.max_output_tokens + _UNEXPLAINED_TOKENS
    )
