"""Sums of the ledger, for reports."""

from typing import Any

from penny.store.connection import Db

GROUPS = ("day", "profile", "conversation")
_COST = "coalesce(second.charged_micros, first.charged_micros)"
SUMS = {
    # A turn has a hold for each step that spends.
    "turns": "count(DISTINCT request_id)",
    "input_tokens": "sum(first.input_tokens)",
    "cached_input_tokens": "sum(first.cached_input_tokens)",
    "output_tokens": "sum(first.output_tokens)",
    "cost_micros": f"sum({_COST})",
    "estimated_micros": "sum(iif(second.kind = 'estimated', second.charged_micros, 0))",
    "unresolved_micros": "sum(iif(first.kind = 'unresolved' AND second.hold IS NULL, micros, 0))",
    "overruns": f"sum({_COST} > micros)",
}


def sums(db: Db, group_by: str, since: str, until: str) -> list[dict[str, Any]]:
    """Each row has a `key`, a `label` and the sums."""
    assert group_by in GROUPS, "it becomes part of the query"
    label = "(SELECT coalesce(name, title) FROM conversations WHERE id = conversation)"
    rows = db.execute(
        f"""SELECT {group_by}, {label if group_by == "conversation" else "''"},
        {", ".join(f"coalesce({expression}, 0) AS {name}" for name, expression in SUMS.items())}
        FROM holds LEFT JOIN entries first ON first.hold = key AND first.stage = 1
        LEFT JOIN entries second ON first.kind = 'unresolved' AND second.hold = key AND second.stage = 2
        WHERE day BETWEEN ? AND ? GROUP BY 1 ORDER BY {"1" if group_by == "day" else "cost_micros DESC, 1"}""",
        (since, until),
    )
    return [dict(zip(("key", "label", *SUMS), row, strict=True)) for row in rows]
