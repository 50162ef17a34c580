"""Show the limits, what counts against them, and the holds whose cost is unknown.

`resolve` takes the start of an id only on a terminal, where you see what it matched and confirm.

Examples:
  penny budget
  penny budget set --daily 10 --stopped estimate
  penny budget resolve 3fa9 --amount 0.02    # as the provider's dashboard shows it
  penny budget resolve --stopped --estimate
"""

import argparse
from typing import Any

from penny.cli import parsing
from penny.cli.connection import connect
from penny.cli.dialog import can_confirm, confirm, unseen_prefix
from penny.cli.output import counted, note, say, warn
from penny.cli.protojson import print_json
from penny.cli.tables import bar, print_table
from penny.client import Client
from penny.ids import abbreviates
from penny.money import WARNING_SHARE, counted_micros, dollars
from penny.v1 import assistant_pb2 as pb

STOPPED_CHOICES = {
    "hold": "its whole hold counts until you close it",
    "estimate": "it is closed at an estimate, which may be less than the bill",
}
_BAR_WIDTH = 20
_HOLDS_SHOWN = 20


def configure(parser: parsing.Parser) -> None:
    parsing.add_json(parser)
    parser.set_defaults(act=_show)
    limits = parser.add_subcommand("set", "change limits; those that you leave out stay", _set, with_json=True)
    for name, period in (("per-turn", "on one turn"), ("daily", "in a day"), ("monthly", "in a month")):
        limits.add_argument(f"--{name}", type=parsing.amount, metavar="DOLLARS", help=f"the most to spend {period}")
    limits.add_argument(
        "--stopped", choices=STOPPED_CHOICES, help="keep a stopped turn's whole hold, or close it at its estimate"
    )
    limits.add_argument(
        "-m", "--profile", type=parsing.not_blank, metavar="PROFILE", help="set this profile's own limits instead"
    )
    resolve = parser.add_subcommand("resolve", "close unresolved holds", _resolve, with_json=True)
    target = resolve.one_of(required=True)
    target.add_argument("id", nargs="?", metavar="ID", help="the request whose hold to close")
    target.add_argument("--all", action="store_true", help="close them all")
    target.add_argument("--stopped", action="store_true", help="close those of the turns that you stopped")
    charge = resolve.one_of(required=True)
    charge.add_argument("--amount", type=parsing.amount, metavar="DOLLARS", help="charge this much for each")
    charge.add_argument("--full", action="store_true", help="charge the whole hold")
    charge.add_argument("--estimate", action="store_true", help="charge an estimate from the stored text")


def _set(arguments: argparse.Namespace) -> None:
    limits = {f"{name}_micros": getattr(arguments, name) for name in ("per_turn", "daily", "monthly")}
    if arguments.stopped is None and all(limit is None for limit in limits.values()):
        raise parsing.usage_error("there is nothing to change. Give --per-turn, --daily, --monthly or --stopped.")
    connect().set_limits(stopped=arguments.stopped, profile=arguments.profile, **limits)
    _show(arguments)


def _show(arguments: argparse.Namespace) -> None:
    budget = connect().budget()
    meters = {"daily": budget.daily, "monthly": budget.monthly}
    for own in budget.profiles:
        meters |= {f"{own.profile} {name}": getattr(own, name) for name in ("daily", "monthly") if own.HasField(name)}
    if arguments.json:
        print_json(budget)
    else:
        _print_meters(budget, meters)
        if meaning := STOPPED_CHOICES.get(budget.stopped):
            say(f"\nWhen you stop a turn, {meaning} (stopped: {budget.stopped}).")
        _print_holds(list(budget.unresolved_holds))
    for name, meter in meters.items():
        if meter.limit_micros and counted_micros(meter) >= meter.limit_micros * WARNING_SHARE:
            warn(f"{counted_micros(meter) * 100 // meter.limit_micros}% of the {name} budget is used.")


def _print_meters(budget: pb.Budget, meters: dict[str, pb.Meter]) -> None:
    rows = [["", "", "spent █", "held ▓", "unresolved ▒", "limit"]]
    for name, meter in meters.items():
        parts = (meter.spent_micros, "█"), (meter.held_micros, "▓"), (meter.unresolved_micros, "▒")
        amounts = [dollars(amount) for amount, _ in parts]
        rows.append([name, bar(parts, meter.limit_micros, _BAR_WIDTH, "·"), *amounts, dollars(meter.limit_micros)])
    rows.append(["per turn", "", "", "", "", dollars(budget.per_turn_micros)])
    for own in budget.profiles:
        if own.HasField("per_turn_micros"):
            rows.append([f"{own.profile} per turn", "", "", "", "", dollars(own.per_turn_micros)])
    print_table(rows, right=range(2, 6))


def _print_holds(holds: list[pb.UnresolvedHold]) -> None:
    if not holds:
        return
    say("\nThese turns ended with no word of their cost, so their whole holds count:")
    rows = [
        [h.request_id, h.day, h.profile, dollars(h.hold_micros), dollars(h.estimate_micros), "stopped" * h.is_stopped]
        for h in holds[-_HOLDS_SHOWN:]
    ]
    print_table([["request", "day", "profile", "hold", "estimate", ""], *rows], right=(3, 4))
    if len(holds) > _HOLDS_SHOWN:
        say(f"and {len(holds) - _HOLDS_SHOWN} older ones, which --json lists.")
    say("Close them with `penny budget resolve (ID | --all | --stopped) (--amount DOLLARS | --full | --estimate)`.")


def _whole_id(client: Client, typed: str) -> str:
    holds = client.budget().unresolved_holds
    matches = [hold for hold in holds if abbreviates(typed, hold.request_id)]
    if not matches or any(hold.request_id == typed for hold in holds):
        return typed
    hold, *others = matches
    if others:
        raise parsing.usage_error(f"several holds start with '{typed}'. Give a whole id, from `penny budget`.")
    if not can_confirm():
        raise unseen_prefix(typed, hold.request_id)
    facts = f"{hold.day}, {hold.profile}, {dollars(hold.hold_micros)}"
    if not confirm(f"Close the hold of {hold.request_id} ({facts}) for good?", False):
        note("Nothing was closed.")
        raise SystemExit(1)
    return hold.request_id


def _resolve(arguments: argparse.Namespace) -> None:
    client = connect()
    # Of each group of options, only the one that was given may be set.
    chosen: dict[str, Any] = {
        "request_id": None if arguments.id is None else _whole_id(client, arguments.id),
        "all": arguments.all or None,
        "stopped": arguments.stopped or None,
        "stated_micros": arguments.amount,
        "full": arguments.full or None,
        "estimate": arguments.estimate or None,
    }
    done = client.resolve_holds(**chosen)
    if arguments.json:
        print_json(done)
    else:
        say(
            f"Closed {counted(done.resolved, 'hold')} of {dollars(done.hold_micros)}, "
            f"and recorded {dollars(done.charged_micros)} as spent ({done.kind})."
        )
