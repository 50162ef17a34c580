"""The append-only record of money: holds, how each ended, and running totals."""

from datetime import date
from typing import Literal, NamedTuple

import msgspec

from penny.core.budget import Total
from penny.core.calendar import BudgetDay, budget_day
from penny.core.pricing import Prices
from penny.store.connection import Db
from penny.v1 import assistant_pb2 as pb

Kind = Literal["settled", "released", "unresolved"]


class Hold(NamedTuple):
    request_id: str
    conversation: str
    profile: str
    model: str
    day: str
    admitted_ms: int
    micros: int
    prompt_bytes: int
    prices: Prices


def today(db: Db, now_ms: int, *, remember: bool = False) -> BudgetDay:
    row = db.execute("SELECT day, ends_ms FROM budget_day").fetchone()
    previous = BudgetDay(date.fromisoformat(row[0]), row[1]) if row else None
    current = budget_day(now_ms, previous)
    if remember and current != previous:
        db.execute("REPLACE INTO budget_day VALUES (1, ?, ?)", (current.day.isoformat(), current.ends_ms))
    return current


def totals(db: Db, day: BudgetDay) -> list[Total]:
    """Later days count too: they have entries only if the clock was set back."""
    rows = db.execute(
        "SELECT profile, day >= ?, sum(spent), sum(held), sum(unresolved) FROM totals WHERE day >= ? GROUP BY 1, 2",
        (day.day.isoformat(), day.month_start.isoformat()),
    )
    return list(map(Total._make, rows))


def take_hold(db: Db, hold: Hold) -> int:
    values = *hold[:-1], msgspec.msgpack.encode(hold.prices)
    return db.execute("INSERT INTO holds VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0


def get_hold(db: Db, key: int | None) -> Hold:
    *values, prices = db.execute(f"SELECT {', '.join(Hold._fields)} FROM holds WHERE key = ?", (key,)).fetchone()
    return Hold._make([*values, msgspec.msgpack.decode(prices, type=Prices)])


def end_hold(
    db: Db,
    hold: int | None,
    kind: Kind,
    charged: int,
    at_ms: int,
    usage: pb.Usage | None,
    estimate: int | None,
) -> None:
    tokens = (usage.input_tokens, usage.output_tokens, usage.cached_input_tokens) if usage else (None,) * 3
    db.execute(
        "INSERT INTO entries VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?)",
        (hold, kind, charged, at_ms, estimate, *tokens),
    )
