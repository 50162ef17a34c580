"""Reports on money, and the owner's way out of unresolved holds."""

from datetime import date, timedelta

from penny.budget.limits import meters
from penny.errors import PennyError, Reason
from penny.manage import paging
from penny.money import MAX_DOLLARS, MICROS_PER_DOLLAR
from penny.store import ledger
from penny.store import usage as stored_usage
from penny.store.connection import Db
from penny.turns.resources import Workspace
from penny.v1 import assistant_pb2 as pb

DEFAULT_REPORT_DAYS = 30
_RESOLUTIONS: dict[str | None, ledger.Resolution] = {"stated_micros": "stated", "full": "full", "estimate": "estimated"}


async def budget(workspace: Workspace, request: pb.GetBudgetRequest) -> pb.Budget:
    overall, *by_profile = workspace.config.current().allowances
    (after,), size = paging.position(request, 0), paging.page_size(request)

    def read(db: Db) -> pb.Budget:
        today = ledger.today(db, workspace.now_ms())
        totals = ledger.totals(db, today)
        found = meters(overall, totals, today)
        holds, token = paging.cut(ledger.unresolved(db, after, size + 1), size, lambda keyed: [keyed[0]])
        response = pb.Budget(
            per_turn_micros=overall.per_turn or 0,
            daily=found["daily"],
            monthly=found["monthly"],
            unresolved_holds=[hold for _, hold in holds],
            next_page_token=token,
        )
        for allowance in by_profile:
            own = meters(allowance, totals, today)
            response.profiles.add(profile=allowance.owner, per_turn_micros=allowance.per_turn, **own)
        return response

    return await workspace.database.read(read)


async def resolve(workspace: Workspace, request: pb.ResolveHoldsRequest) -> pb.ResolveHoldsResponse:
    charge = request.WhichOneof("charge")
    is_chosen = charge == "stated_micros" or request.full or request.estimate
    if not (is_chosen and (request.all or request.request_id)):
        raise PennyError(Reason.INVALID_INPUT, "name a request or all, and a stated, full or estimated charge.")
    if not 0 <= request.stated_micros <= MAX_DOLLARS * MICROS_PER_DOLLAR:
        raise PennyError(Reason.INVALID_INPUT, f"the amount must be from 0 to {MAX_DOLLARS} dollars.")
    kind = _RESOLUTIONS[charge]

    def write(db: Db) -> pb.ResolveHoldsResponse:
        holds = dict(ledger.unresolved(db))
        if not request.all:
            holds = _named(holds, request.request_id)
        charges = {
            key: {"stated": request.stated_micros, "full": hold.hold_micros, "estimated": hold.estimate_micros}[kind]
            for key, hold in holds.items()
        }
        ledger.resolve(db, kind, charges, workspace.now_ms())
        return pb.ResolveHoldsResponse(
            resolved=len(holds),
            hold_micros=sum(hold.hold_micros for hold in holds.values()),
            charged_micros=sum(charges.values()),
            kind=kind,
        )

    return await workspace.database.write(write)


async def usage(workspace: Workspace, request: pb.GetUsageRequest) -> pb.UsageReport:
    group_by = request.group_by or "day"
    if group_by not in stored_usage.GROUPS:
        raise PennyError(Reason.INVALID_INPUT, f"group_by must be one of: {', '.join(stored_usage.GROUPS)}.")
    (start,) = paging.position(request, 0)
    end = start + paging.page_size(request)

    def read(db: Db) -> pb.UsageReport:
        until = _day(request.until) if request.until else ledger.today(db, workspace.now_ms()).day
        span = min(timedelta(days=DEFAULT_REPORT_DAYS - 1), until - date.min)
        since = _day(request.since) if request.since else until - span
        if since > until:
            raise PennyError(Reason.INVALID_INPUT, f"the range is empty: {since} is after {until}.")
        rows = stored_usage.sums(db, group_by, since.isoformat(), until.isoformat())
        return pb.UsageReport(
            rows=rows[start:end],
            total=stored_usage.total(rows),
            since=since.isoformat(),
            until=until.isoformat(),
            next_page_token=paging.token(end) if end < len(rows) else "",
        )

    return await workspace.database.read(read)


def _named(holds: dict[int, pb.UnresolvedHold], typed: str) -> dict[int, pb.UnresolvedHold]:
    """Looked up in the ledger, since the turn itself may have been deleted."""
    named = {key: hold for key, hold in holds.items() if hold.request_id == typed}
    if not named:
        raise PennyError(Reason.NOT_FOUND, f"request '{typed}' has no unresolved hold. `penny budget` lists them.")
    return named


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise PennyError(Reason.INVALID_INPUT, f"{text!r} is not a day. Write it as 2027-01-31.") from None
