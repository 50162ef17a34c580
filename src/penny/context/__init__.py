"""Builds a prompt from a history. No I/O."""
