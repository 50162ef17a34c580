"""Owns the daemon's tasks and transactions: it admits, runs, follows and recovers turns."""
