"""Reports on money."""

from penny.core.budget import meters
from penny.engine.workspace import Workspace
from penny.store import ledger
from penny.store.connection import Db
from penny.v1 import assistant_pb2 as pb


async def budget(workspace: Workspace) -> pb.Budget:
    overall, *_ = workspace.config.current().allowances

    def read(db: Db) -> pb.Budget:
        today = ledger.today(db, workspace.now_ms())
        found = meters(overall, ledger.totals(db, today), today)
        return pb.Budget(per_turn_micros=overall.per_turn or 0, daily=found["daily"], monthly=found["monthly"])

    return await workspace.database.read(read)
