"""Which part of the engine serves each RPC."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from penny import __version__
from penny.errors import PennyError
from penny.fronts.grpc.handlers import Method, Stream
from penny.manage import archive, deletion, forking, profiles, spending
from penny.manage import conversations as library
from penny.manage import doctor as diagnosis
from penny.manage import pins as pinning
from penny.manage import previews as prompts
from penny.manage.restore import restore_in_use
from penny.providers.http.connections import Connections
from penny.text import inlined
from penny.turns.driver import Turns
from penny.turns.feed import events_after
from penny.turns.resources import Workspace
from penny.v1 import assistant_pb2 as pb


def methods(
    workspace: Workspace, turns: Turns, connections: Connections, shut_down: Callable[[], None]
) -> dict[str, Method]:
    started_at_ms = workspace.now_ms()

    async def submit(request: pb.SubmitRequest, caller: str) -> Stream:
        _flatten(request)
        execution, is_replay = await turns.submit(request, caller)
        return Stream(events_after(execution, request.after_seq), (("penny-replayed", str(is_replay).lower()),))

    async def replay(request: pb.ReplayRequest, _: str) -> Stream:
        return Stream(events_after(await turns.find(request.request_id), request.after_seq))

    async def watch_download(request: pb.WatchDownloadRequest, _: str) -> Stream:
        return Stream(turns.watch_download(request.request_id))

    async def backup(_: pb.BackupRequest, __: str) -> Stream:
        return Stream(archive.backup(workspace.database))

    async def get_status(_: pb.GetStatusRequest, __: str) -> pb.Status:
        status = pb.Status(
            version=__version__,
            pid=os.getpid(),
            started_at_ms=started_at_ms,
            running_turns=turns.running,
            store_path=str(workspace.database.path),
            config_path=str(workspace.config.path),
        )
        try:
            workspace.config.current()
        except PennyError as error:
            status.config_error = error.message
        return status

    async def shutdown(_: pb.ShutdownRequest, __: str) -> pb.ShutdownResponse:
        shut_down()
        return pb.ShutdownResponse()

    return {
        "Submit": submit,
        "Replay": replay,
        "Stop": lambda request, _: turns.stop(request.request_id),
        "PreviewContext": lambda request, caller: prompts.preview(workspace, _flatten(request), caller),
        "Locate": lambda request, caller: library.locate(workspace, request, caller),
        "WatchDownload": watch_download,
        "GetBudget": lambda request, _: spending.budget(workspace, request),
        "ResolveHolds": lambda request, _: spending.resolve(workspace, request),
        "GetUsage": lambda request, _: spending.usage(workspace, request),
        "AddPin": lambda request, _: pinning.add(workspace, request),
        "RemovePin": lambda request, _: pinning.remove(workspace, request),
        "ListPins": lambda request, _: pinning.list_active(workspace, request),
        "ListConversations": lambda request, _: library.list_conversations(workspace, request),
        "ListTurns": lambda request, _: library.list_turns(workspace, request),
        "ListPrompts": lambda request, _: library.list_prompts(workspace, request),
        "Search": lambda request, _: library.find_text(workspace, request),
        "ForkConversation": lambda request, _: forking.fork(workspace, request),
        "RenameConversation": lambda request, _: forking.rename(workspace, request),
        "Import": lambda request, _: archive.add(workspace, request),
        "Backup": backup,
        "Restore": lambda request, _: asyncio.shield(restore_in_use(workspace.database, turns.paused(), request)),
        "DeleteConversation": lambda request, _: deletion.delete(workspace, turns, request),
        "ListProfiles": lambda request, _: profiles.list_profiles(workspace, request),
        "ListPresets": lambda *_: profiles.list_presets(),
        "ListModels": lambda request, _: profiles.models(workspace, connections, request),
        "AddProfile": lambda request, _: profiles.add(workspace, request),
        "UpdateProfile": lambda request, _: profiles.update(workspace, request),
        "SetLimits": lambda request, _: profiles.set_limits(workspace, request),
        "SetKey": lambda request, _: profiles.set_key(workspace, request),
        "RemoveKey": lambda request, _: profiles.remove_key(workspace, request),
        "ListKeys": lambda *_: profiles.list_keys(workspace),
        "Diagnose": lambda *_: diagnosis.diagnose(workspace),
        "GetStatus": get_status,
        "Shutdown": shutdown,
    }


def _flatten(request: Any) -> Any:
    if request.attachments:
        texts = [each.text if each.name == "-" else inlined(each.name, each.text) for each in request.attachments]
        *leading, last = [text for text in (*texts, request.text) if text.strip()] or [""]
        request.text = "".join(text.removesuffix("\n") + "\n\n" for text in leading) + last
        del request.attachments[:]
    return request
