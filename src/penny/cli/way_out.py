"""The way out of a budget refusal: one key for a person, and commands to paste for a script."""

import shlex
import sys

from penny.cli.dialog import can_read_key, confirm_with_key
from penny.cli.output import Place, advised, complain, counted
from penny.client import Client, PennyError
from penny.money import dollars


class WayOut:
    """The daemon puts a way into a refusal's details only if taking them all would admit the turn."""

    def __init__(self, refusal: PennyError, max_cost: int | None) -> None:
        self._refusal = refusal
        self._raises_max_cost = "max_cost_micros" in refusal.details
        self._closes_holds = "stopped_holds" in refusal.details
        # What to submit the turn with next.
        self.max_cost = int(refusal.details["max_cost_micros"]) if self._raises_max_cost else max_cost

    def can_be_offered(self) -> bool:
        return (self._raises_max_cost or self._closes_holds) and can_read_key()

    def offer(self, client: Client, place: Place) -> bool:
        """Shows the refusal. True means that the owner agreed, and that the turn can be submitted again."""
        complain(self._explained(place))
        steps = []
        if self._closes_holds:
            turns = counted(int(self._refusal.details["stopped_holds"]), "stopped turn")
            held, estimate = self._amount("stopped_micros"), self._amount("stopped_estimate_micros")
            steps.append(f"close {turns} at an estimated {estimate} instead of the {held} held")
        if self._raises_max_cost:
            steps.append(f"allow up to {self._amount('max_cost_micros')} for this one turn")
        if not confirm_with_key(f"{', '.join(steps).capitalize()}, and send?"):
            return False
        if self._closes_holds:
            client.resolve_holds(stopped=True, estimate=True)
        return True

    def with_commands(self) -> PennyError:
        commands = ["penny budget resolve --stopped --estimate"] * self._closes_holds
        if self._raises_max_cost:
            commands.append(_with_max_cost(sys.argv[1:], self._amount("max_cost_micros")))
        if not commands:
            return self._refusal
        lead = "To send it, run this with the same input" if self._raises_max_cost else "Run this, then ask again"
        return PennyError(self._refusal.reason, f"{self._explained('shell')}\n{lead}:\n  {' && '.join(commands)}")

    def _explained(self, place: Place) -> str:
        fix = self._refusal.fix
        return advised(self._refusal.message, None if fix.action == "resolve_holds" else fix, place)

    def _amount(self, detail: str) -> str:
        return dollars(int(self._refusal.details[detail]))


def _with_max_cost(words: list[str], amount: str) -> str:
    command, *rest = words if words[:1] in (["ask"], ["retry"]) else ["ask", *words]
    kept, remaining = [], iter(rest)
    for word in remaining:
        if word == "--":
            kept += [word, *remaining]
        elif word == "--max-cost":
            next(remaining)
        elif not word.startswith("--max-cost="):
            kept.append(word)
    return shlex.join(["penny", command, "--max-cost", amount.removeprefix("$").replace(",", ""), *kept])
