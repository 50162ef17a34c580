"""Sums of the ledger, for reports."""

from penny.store.connection import Db
from penny.v1 import assistant_pb2 as pb

GROUPS = ("day", "profile", "conversation")
_SUMS = {
    "turns": "1",
    "input_tokens": "first.input_tokens",
    "cached_input_tokens": "first.cached_input_tokens",
    "output_tokens": "first.output_tokens",
    "cost_micros": "coalesce(second.charged_micros, first.charged_micros)",
    "estimated_micros": "iif(second.kind = 'estimated', second.charged_micros, 0)",
    "unresolved_micros": "iif(first.kind = 'unresolved' AND second.hold IS NULL, micros, 0)",
    "overruns": "coalesce(second.charged_micros, first.charged_micros) > micros",
}


def sums(db: Db, group_by: str, since: str, until: str) -> list[pb.UsageRow]:
    assert group_by in GROUPS, "it becomes part of the query"
    label = "(SELECT coalesce(name, title) FROM conversations WHERE id = conversation)"
    rows = db.execute(
        f"""SELECT {group_by}, {label if group_by == "conversation" else "''"},
        {", ".join(f"sum({expression}) AS {name}" for name, expression in _SUMS.items())}
        FROM holds LEFT JOIN entries first ON first.hold = key AND first.step = 1
        LEFT JOIN entries second ON first.kind = 'unresolved' AND second.hold = key AND second.step = 2
        WHERE day BETWEEN ? AND ? GROUP BY 1 ORDER BY {"1" if group_by == "day" else "cost_micros DESC, 1"}""",
        (since, until),
    )
    return [pb.UsageRow(**dict(zip(("key", "label", *_SUMS), row, strict=True))) for row in rows]


def total(rows: list[pb.UsageRow]) -> pb.UsageRow:
    row = pb.UsageRow(key="total")
    for name in _SUMS:
        setattr(row, name, sum(getattr(part, name) for part in rows))
    return row


def conversation_cost(db: Db, conversation: int) -> int:
    query = "SELECT coalesce(sum(charged_micros), 0) FROM turns CROSS JOIN entries USING (hold) WHERE conversation = ?"
    return int(db.execute(query, (conversation,)).fetchone()[0])
