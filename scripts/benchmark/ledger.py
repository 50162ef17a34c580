"""Admission on an empty store, and beside a ledger of a million turns."""

import sqlite3
from contextlib import closing
from functools import partial

from scripts.benchmark.harness import admission_ms, heading, medians, milliseconds, penny_home, row, serve_module
from tests.support.home import Home

TURNS = 1_000_000


def _fill(home: Home) -> None:
    """A year of turns on five profiles, up to today, written through the ledger's own triggers."""
    with closing(sqlite3.connect(home.paths.store)) as db, db:
        db.execute(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
            INSERT INTO holds SELECT i, 'old-' || i, 'c' || (i / 20), 'profile' || (i % 5), 'm',
            date('now', ((i - ?1) * 365 / ?1) || ' days'), 0, 1000, 100, x'', 0 FROM n""",
            (TURNS,),
        )
        db.execute("INSERT INTO entries SELECT key, 1, 'settled', 20, 0, NULL, 10, 5, 0 FROM holds")


def run() -> None:
    with serve_module("mock") as mock, penny_home(mock.url) as empty, penny_home(mock.url, _fill) as full:
        heading("Median ms", "Empty", f"{TURNS:,} holds and their entries", "Ratio")
        for name, measure in (("Admission", admission_ms), ("GetBudget", lambda home: milliseconds(home.budget))):
            small, large = medians([partial(measure, empty), partial(measure, full)], 2000)
            row(name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}")
