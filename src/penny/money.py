"""Money is an integer number of millionths of a US dollar."""

MICROS_PER_DOLLAR = 1_000_000


def dollars(micros: int) -> str:
    """Exact, with at least two decimals: `$5.00`, `$0.000375`."""
    whole, fraction = divmod(micros, MICROS_PER_DOLLAR)
    return f"${whole:,}.{f'{fraction:06}'.rstrip('0'):0<2}"
