"""Finds and reads stored conversations."""

from penny.core.validation import check_name
from penny.engine.workspace import Workspace
from penny.store import conversations, turns
from penny.store.connection import Db
from penny.v1 import assistant_pb2 as pb


async def locate(workspace: Workspace, request: pb.LocateRequest, caller: str) -> pb.LocateResponse:
    def read(db: Db) -> pb.LocateResponse:
        request_id: str | None
        if target == "request_id":
            turn = turns.locate(db, request.request_id)
            request_id, conversation = turn.request_id, conversations.get(db, turn.conversation)
        elif target == "conversation":
            conversation = conversations.locate(db, request.conversation)
            newest = turns.select(db, "conversation = ? AND number = ?", conversation.key, conversation.turn_count)
            request_id = next((turn.request_id for turn in newest), None)
        else:
            request_id, conversation = conversations.last_used(db, caller)
        return pb.LocateResponse(request_id=request_id or "", conversation=conversation.id)

    if target := request.WhichOneof("target"):
        check_name(target, getattr(request, target), required=True)
    return await workspace.database.read(read)
