"""Structured output. `checks` is the entry point, and `validator` runs in its workers."""
