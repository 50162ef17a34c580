"""The append-only record of money: holds, how each ended, and running totals."""

from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from penny.budget.calendar import BudgetDay, Carry, budget_day
from penny.budget.charges import Charge
from penny.budget.limits import Scope, Total
from penny.budget.pricing import Prices
from penny.budget.refusals import Stopped
from penny.store.connection import Db

Resolution = Literal["stated", "full", "estimated"]

_UNRESOLVED = """unresolved_holds
    CROSS JOIN holds ON key = unresolved_holds.hold CROSS JOIN entries ON entries.hold = key AND stage = 1"""
_CARRIES = msgspec.json.Decoder(tuple[Carry, ...])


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
    scope: Scope = Scope()


class UnresolvedHold(NamedTuple):
    key: int
    request_id: str
    profile: str
    day: str
    hold_micros: int
    estimate_micros: int
    is_stopped: bool


def today(db: Db, now_ms: int, *, remember: bool = False) -> BudgetDay:
    row = db.execute("SELECT day, ends_ms, carries FROM budget_day").fetchone()
    previous = BudgetDay(date.fromisoformat(row[0]), row[1], _CARRIES.decode(row[2])) if row else None
    current = budget_day(now_ms, previous)
    if remember and current != previous:
        values = current.day.isoformat(), current.ends_ms, msgspec.json.encode(current.carries).decode()
        db.execute("REPLACE INTO budget_day VALUES (1, ?, ?, ?)", values)
    return current


def adopt_day(db: Db, day: str, ends_ms: int, carries: str) -> None:
    """Take another copy's word for which day it is, if that copy was used later."""
    db.execute(
        "REPLACE INTO budget_day SELECT 1, ?1, ?2, ?3 "
        "WHERE NOT EXISTS (SELECT 1 FROM budget_day WHERE day > ?1 AND ?3 = '[]')",
        (day, ends_ms, carries),
    )


def totals(db: Db, day: BudgetDay, source: str = "totals") -> list[Total]:
    daily, monthly = day.counted_since(day.day), day.counted_since(day.month_start)
    rows = db.execute(
        f"""SELECT profile, (SELECT body FROM scopes WHERE key = scope), {_within(daily)},
        sum(spent), sum(held), sum(unresolved) FROM {source} WHERE {_within(monthly)} GROUP BY 1, scope, 3""",
        [each.isoformat() for run in daily + monthly for each in run],
    )
    return [Total(profile, _scope(body), *figures) for profile, body, *figures in rows]


def stopped(db: Db, day: BudgetDay) -> Stopped:
    source = f"""(SELECT day, profile, scope, estimate_micros AS spent, 0 AS held, micros AS unresolved
        FROM {_UNRESOLVED} WHERE is_stopped)"""
    figures = db.execute(f"SELECT count(*), sum(unresolved), sum(spent) FROM {source}").fetchone()
    count, hold_micros, estimate_micros = (figure or 0 for figure in figures)
    return Stopped(count, hold_micros, estimate_micros, totals(db, day, source))


def mark_stopped(db: Db, hold: int) -> None:
    db.execute("UPDATE unresolved_holds SET is_stopped = 1 WHERE hold = ?", (hold,))


def overrun_micros(db: Db, scope: Scope, model: str, prices: Prices, day: BudgetDay) -> int:
    """The dearest of this month's turns that cost more than its hold, on this model at these prices."""
    (micros,) = db.execute(
        "SELECT max(micros) FROM overruns WHERE host = ? AND model = ? AND prices = ? AND day >= ?",
        (scope.host, model, _listed(prices), day.month_start.isoformat()),
    ).fetchone()
    return int(micros or 0)


def take_hold(db: Db, hold: Hold) -> int:
    stored = hold._asdict() | {
        "prices": msgspec.msgpack.encode(hold.prices),
        "scope": scope_key(db, msgspec.json.encode(hold.scope).decode()),
    }
    query = f"INSERT INTO holds ({', '.join(stored)}) VALUES (:{', :'.join(stored)})"
    return db.execute(query, stored).lastrowid or 0


def get_hold(db: Db, key: int | None) -> Hold:
    *values, prices, scope = db.execute(
        f"SELECT {', '.join(Hold._fields[:-1])}, body FROM holds JOIN scopes ON scopes.key = scope WHERE holds.key = ?",
        (key,),
    ).fetchone()
    return Hold._make([*values, msgspec.msgpack.decode(prices, type=Prices), _scope(scope)])


def scope_key(db: Db, body: str) -> int:
    if found := db.execute("SELECT key FROM scopes WHERE body = ?", (body,)).fetchone():
        return int(found[0])
    return db.execute("INSERT INTO scopes (body) VALUES (?)", (body,)).lastrowid or 0


@lru_cache
def _scope(body: str) -> Scope:
    return msgspec.json.decode(body, type=Scope)


def _within(runs: list[tuple[date, date]]) -> str:
    return " OR ".join(["day BETWEEN ? AND ?"] * len(runs))


def end_hold(db: Db, key: int | None, hold: Hold, charge: Charge, at_ms: int, estimate: int | None) -> None:
    """A hold that has ended already keeps its entry: a restore brings those of turns that its backup saw running."""
    usage = charge.usage
    tokens = (usage.input_tokens, usage.output_tokens, usage.cached_input_tokens) if usage else (None,) * 3
    db.execute(
        "INSERT INTO entries VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (key, charge.kind, charge.micros or 0, at_ms, estimate, *tokens),
    )
    if charge.overrun_micros:
        note_overrun(db, hold.scope.host, hold.model, _listed(hold.prices), hold.day, charge.overrun_micros)


def _listed(prices: Prices) -> bytes:
    """Without what changes from turn to turn, such as when the next peak begins."""
    return msgspec.msgpack.encode([prices.base, prices.tiers, prices.per_request_micros])


def note_overrun(db: Db, host: str, model: str, prices: bytes, day: str, micros: int) -> None:
    db.execute(
        "INSERT INTO overruns VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET micros = max(micros, excluded.micros)",
        (host, model, prices, day, micros),
    )


def unresolved(db: Db, after: int = 0, limit: int = -1) -> list[UnresolvedHold]:
    """Oldest first."""
    rows = db.execute(
        f"""SELECT key, request_id, profile, day, micros, estimate_micros, is_stopped FROM {_UNRESOLVED}
        WHERE unresolved_holds.hold > ? ORDER BY unresolved_holds.hold LIMIT ?""",
        (after, limit),
    )
    return list(map(UnresolvedHold._make, rows))


def resolve(db: Db, kind: Resolution, charges: dict[int, int], at_ms: int) -> None:
    db.executemany(
        "INSERT INTO entries (hold, stage, kind, charged_micros, at_ms) VALUES (?, 2, ?, ?, ?)",
        [(hold, kind, micros, at_ms) for hold, micros in charges.items()],
    )


def miscounted_days(db: Db) -> list[str]:
    """The days whose running totals differ from what the ledger's rows add up to."""
    rows = db.execute(
        """SELECT day, profile, scope, sum(coalesce(second.charged_micros, first.charged_micros, 0)),
            sum(iif(first.hold IS NULL, micros, 0)),
            sum(iif(first.kind = 'unresolved' AND second.hold IS NULL, micros, 0))
        FROM holds LEFT JOIN entries first ON first.hold = key AND first.stage = 1
        LEFT JOIN entries second ON second.hold = key AND second.stage = 2 GROUP BY day, profile, scope"""
    )
    return sorted({row[0] for row in set(rows) ^ set(db.execute("SELECT * FROM totals"))})
