"""Show the limits and what counts against them.

Examples:
  penny budget
"""

import argparse

from penny.cli import parsing
from penny.cli.output import say
from penny.cli.protojson import print_json
from penny.cli.session import connect
from penny.money import dollars
from penny.v1 import assistant_pb2 as pb


def configure(parser: argparse.ArgumentParser) -> None:
    parsing.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    budget = connect().call(pb.GetBudgetRequest(), pb.Budget)
    if arguments.json:
        print_json(budget)
        return 0
    for meter in (budget.daily, budget.monthly):
        say(
            f"{meter.period}: {dollars(meter.spent_micros)} spent, {dollars(meter.held_micros)} held, "
            f"{dollars(meter.unresolved_micros)} unresolved, of {dollars(meter.limit_micros)}"
        )
    return 0
