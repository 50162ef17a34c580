"""Money is an integer number of millionths of a US dollar."""

import math
from typing import Protocol

MICROS_PER_DOLLAR = 1_000_000
MAX_DOLLARS = 1_000_000
WARNING_SHARE = 0.8


def dollars(micros: int) -> str:
    """Exact, with at least two decimals: `$5.00`, `$0.000375`."""
    whole, fraction = divmod(micros, MICROS_PER_DOLLAR)
    return f"${whole:,}.{f'{fraction:06}'.rstrip('0'):0<2}"


def parse_dollars(text: str) -> int:
    from decimal import Decimal, InvalidOperation  # Every CLI run imports this module, and few need that one.

    try:
        amount = Decimal(text.removeprefix("$"))
        if 0 <= amount <= MAX_DOLLARS:
            return math.ceil(amount * MICROS_PER_DOLLAR)
    except InvalidOperation:
        pass
    raise ValueError(f"{text!r} is not an amount of dollars, such as 0.25")


class _Metered(Protocol):
    """The daemon's meter, or the RPC's."""

    @property
    def spent_micros(self) -> int: ...
    @property
    def held_micros(self) -> int: ...
    @property
    def unresolved_micros(self) -> int: ...


def counted_micros(meter: _Metered) -> int:
    return meter.spent_micros + meter.held_micros + meter.unresolved_micros
