"""Report tokens and cost by day, profile or conversation.

Examples:
  penny usage
  penny usage --by profile --since 2027-01-01 --until 2027-01-31
  penny usage --by conversation --csv > usage.csv
"""

import argparse
import csv
import sys
from decimal import Decimal

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.output import one_line, say
from penny.cli.protojson import print_json
from penny.cli.tables import bar, print_table
from penny.money import MICROS_PER_DOLLAR, dollars
from penny.v1 import assistant_pb2 as pb

_BAR_WIDTH = 20
_LABEL_CHARS = 24


def configure(parser: parsing.Parser) -> None:
    parser.add_argument("--by", choices=("day", "profile", "conversation"), default="day", help="default: day")
    parser.add_argument("--since", default="", metavar="DAY", help="the first day; default: 29 before the last")
    parser.add_argument("--until", default="", metavar="DAY", help="the last day; default: today")
    form = parser.one_of()
    form.add_argument("--csv", action="store_true", help="print CSV, with money in dollars")
    parsing.add_json(form)


def run(arguments: argparse.Namespace) -> int:
    report = connect().usage(group_by=arguments.by, since=arguments.since, until=arguments.until)
    if arguments.json:
        print_json(report)
    elif arguments.csv:
        _print_csv(report, arguments.by)
    else:
        _print_chart(report, arguments.by)
    return 0


def _print_chart(report: pb.UsageReport, group: str) -> None:
    total = report.total
    say(f"{report.since} to {report.until}")
    tallest = max((row.cost_micros + row.unresolved_micros for row in report.rows), default=0)
    rows = [[group, "turns", "input", "cached", "output", "cost", ""]]
    for row in [*report.rows, total]:
        parts = (row.cost_micros, "█"), (row.unresolved_micros, "▒")
        counts = (f"{n:,}" for n in (row.turns, row.input_tokens, row.cached_input_tokens, row.output_tokens))
        chart = "" if row is total else bar(parts, tallest, _BAR_WIDTH)
        rows.append([f"{row.key} {row.label[:_LABEL_CHARS]}", *counts, dollars(row.cost_micros), chart])
    print_table(rows, right=range(1, 6))
    if total.estimated_micros:
        say(f"{dollars(total.estimated_micros)} of the cost is estimated.")
    if total.unresolved_micros:
        say(f"▒ A further {dollars(total.unresolved_micros)} is unresolved: see `penny budget`.")
    if total.overruns:
        say(f"Turns that cost more than their holds: {total.overruns}.")


def _print_csv(report: pb.UsageReport, group: str) -> None:
    names = [field.name for field in pb.UsageRow.DESCRIPTOR.fields]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([group, *(name.replace("_micros", "_usd") for name in names[1:])])
    writer.writerows([_cell(name, getattr(row, name)) for name in names] for row in report.rows)


def _cell(name: str, value: str | int) -> str | int:
    if isinstance(value, int):
        return f"{Decimal(value) / MICROS_PER_DOLLAR:.6f}" if name.endswith("_micros") else value
    text = one_line(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text  # A spreadsheet would run it as a formula.
