"""Reports on money, and the owner's way out of unresolved holds."""

from datetime import date, timedelta
from typing import Any

from penny.budget.calendar import BudgetDay
from penny.budget.limits import Allowance, Total, meters
from penny.errors import Fix, PennyError, Reason
from penny.manage import paging
from penny.money import MAX_DOLLARS, MICROS_PER_DOLLAR
from penny.store import ledger
from penny.store import usage as stored_usage
from penny.store.connection import Db
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

DEFAULT_REPORT_DAYS = 30
_RESOLUTIONS: dict[str | None, ledger.Resolution] = {"stated_micros": "stated", "full": "full", "estimate": "estimated"}


async def budget(resources: Resources, request: pb.GetBudgetRequest) -> pb.Budget:
    config = resources.config.current()
    overall, *by_profile = config.allowances
    (after,), size = paging.position(request, 0), paging.page_size(request)

    def read(db: Db) -> pb.Budget:
        today = ledger.today(db, resources.now_ms())
        totals = ledger.totals(db, today)
        found = _meters(overall, totals, today)
        holds, token = paging.cut(ledger.unresolved(db, after, size + 1), size, lambda hold: [hold.key])
        response = pb.Budget(
            per_turn_micros=overall.per_turn or 0,
            daily=found["daily"],
            monthly=found["monthly"],
            unresolved_holds=[_unresolved(hold) for hold in holds],
            next_page_token=token,
            stopped=config.stopped,
        )
        for allowance in by_profile:
            own = _meters(allowance, totals, today)
            response.profiles.add(profile=allowance.owner, per_turn_micros=allowance.per_turn, **own)
        return response

    return await resources.database.read(read)


async def resolve(resources: Resources, request: pb.ResolveHoldsRequest) -> pb.ResolveHoldsResponse:
    charge = request.WhichOneof("charge")
    is_chosen = charge == "stated_micros" or request.full or request.estimate
    if not (is_chosen and (request.all or request.stopped or request.request_id)):
        raise PennyError(Reason.INVALID_INPUT, "name the holds, and a stated, full or estimated charge.")
    if not 0 <= request.stated_micros <= MAX_DOLLARS * MICROS_PER_DOLLAR:
        raise PennyError(Reason.INVALID_INPUT, f"the amount must be from 0 to {MAX_DOLLARS} dollars.")
    kind = _RESOLUTIONS[charge]

    def write(db: Db) -> pb.ResolveHoldsResponse:
        # Looked up in the ledger, since the turn itself may have been deleted.
        holds = [hold for hold in ledger.unresolved(db) if _is_named(hold, request)]
        if request.request_id and not holds:
            raise PennyError(
                Reason.NOT_FOUND, f"request '{request.request_id}' has no unresolved hold.", Fix("list_holds")
            )
        charges = {hold.key: _charge(hold, kind, request.stated_micros) for hold in holds}
        ledger.resolve(db, kind, charges, resources.now_ms())
        return pb.ResolveHoldsResponse(
            resolved=len(holds),
            hold_micros=sum(hold.hold_micros for hold in holds),
            charged_micros=sum(charges.values()),
            kind=kind,
        )

    return await resources.database.write(write)


async def usage(resources: Resources, request: pb.GetUsageRequest) -> pb.UsageReport:
    group_by = request.group_by or "day"
    if group_by not in stored_usage.GROUPS:
        raise PennyError(Reason.INVALID_INPUT, f"group_by must be one of: {', '.join(stored_usage.GROUPS)}.")
    (start,) = paging.position(request, 0)
    end = start + paging.page_size(request)

    def read(db: Db) -> pb.UsageReport:
        until = _day(request.until) if request.until else ledger.today(db, resources.now_ms()).day
        span = min(timedelta(days=DEFAULT_REPORT_DAYS - 1), until - date.min)
        since = _day(request.since) if request.since else until - span
        if since > until:
            raise PennyError(Reason.INVALID_INPUT, f"the range is empty: {since} is after {until}.")
        rows = stored_usage.sums(db, group_by, since.isoformat(), until.isoformat())
        total: dict[str, Any] = {name: sum(row[name] for row in rows) for name in stored_usage.SUMS}
        return pb.UsageReport(
            rows=[pb.UsageRow(**row) for row in rows[start:end]],
            total=pb.UsageRow(key="total", **total),
            since=since.isoformat(),
            until=until.isoformat(),
            next_page_token=paging.token(end) if end < len(rows) else "",
        )

    return await resources.database.read(read)


def _is_named(hold: ledger.UnresolvedHold, request: pb.ResolveHoldsRequest) -> bool:
    return request.all or (request.stopped and hold.is_stopped) or hold.request_id == request.request_id


def _charge(hold: ledger.UnresolvedHold, kind: ledger.Resolution, stated_micros: int) -> int:
    return {"stated": stated_micros, "full": hold.hold_micros, "estimated": hold.estimate_micros}[kind]


def _meters(allowance: Allowance, totals: list[Total], today: BudgetDay) -> dict[str, pb.Meter]:
    return {name: pb.Meter(**meter._asdict()) for name, meter in meters(allowance, totals, today).items()}


def _unresolved(hold: ledger.UnresolvedHold) -> pb.UnresolvedHold:
    return pb.UnresolvedHold(**{name: value for name, value in hold._asdict().items() if name != "key"})


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise PennyError(Reason.INVALID_INPUT, f"{text!r} is not a day. Write it as 2027-01-31.") from None
