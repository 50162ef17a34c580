"""Prices, limits, the calendar and charges. No I/O, and the clock is passed in."""
