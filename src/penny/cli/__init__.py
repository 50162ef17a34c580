"""The penny command: a thin client of the daemon. Its imports are most of its running time, so they are lazy."""
