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
Resolution = Literal["stated", "full", "estimated"]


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
    row = db.execute("SELECT day, ends_ms, set_back_on FROM budget_day").fetchone()
    previous = BudgetDay(date.fromisoformat(row[0]), row[1], date.fromisoformat(row[2])) if row else None
    current = budget_day(now_ms, previous)
    if remember and current != previous:
        values = current.day.isoformat(), current.ends_ms, current.set_back_on.isoformat()
        db.execute("REPLACE INTO budget_day VALUES (1, ?, ?, ?)", values)
    return current


def totals(db: Db, day: BudgetDay) -> list[Total]:
    rows = db.execute(
        """SELECT profile, iif(day > ?1, ?3, day) = ?1, sum(spent), sum(held), sum(unresolved) FROM totals
        WHERE day >= ?2 AND iif(day > ?1, ?3, day) >= ?2 GROUP BY 1, 2""",
        [each.isoformat() for each in (day.day, day.month_start, day.set_back_on)],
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


def unresolved(db: Db, after: int = 0, limit: int = -1) -> list[tuple[int, pb.UnresolvedHold]]:
    """Each with its key, oldest first."""
    rows = db.execute(
        """SELECT key, request_id, profile, day, micros, estimate_micros FROM unresolved_holds
        CROSS JOIN holds ON key = unresolved_holds.hold CROSS JOIN entries ON entries.hold = key AND step = 1
        WHERE unresolved_holds.hold > ? ORDER BY unresolved_holds.hold LIMIT ?""",
        (after, limit),
    )
    return [
        (
            key,
            pb.UnresolvedHold(request_id=request_id, profile=profile, day=day, hold_micros=held, estimate_micros=guess),
        )
        for key, request_id, profile, day, held, guess in rows
    ]


def resolve(db: Db, kind: Resolution, charges: dict[int, int], at_ms: int) -> None:
    db.executemany(
        "INSERT INTO entries (hold, step, kind, charged_micros, at_ms) VALUES (?, 2, ?, ?, ?)",
        [(hold, kind, micros, at_ms) for hold, micros in charges.items()],
    )


def miscounted_days(db: Db) -> list[str]:
    """The days whose running totals differ from what the ledger's rows add up to."""
    rows = db.execute(
        """SELECT day, profile, sum(coalesce(second.charged_micros, first.charged_micros, 0)),
            sum(iif(first.hold IS NULL, micros, 0)),
            sum(iif(first.kind = 'unresolved' AND second.hold IS NULL, micros, 0))
        FROM holds LEFT JOIN entries first ON first.hold = key AND first.step = 1
        LEFT JOIN entries second ON second.hold = key AND second.step = 2 GROUP BY day, profile"""
    )
    return sorted({row[0] for row in set(rows) ^ set(db.execute("SELECT * FROM totals"))})
