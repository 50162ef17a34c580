"""Which part of the daemon serves each RPC."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable

from penny import __version__
from penny.errors import PennyError
from penny.fronts.grpc.handlers import Service, Stream
from penny.manage import (
    backups,
    conversations,
    deletion,
    doctor,
    forking,
    importing,
    messages,
    pins,
    previews,
    profiles,
    spending,
)
from penny.turns.driver import Turns
from penny.turns.feed import Feed, events_after
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb


def build_service(resources: Resources, turns: Turns, shut_down: Callable[[], None]) -> Service:
    """Each RPC is named by its request, so that mypy checks the one against its handler."""
    service = Service()
    _serve_turns(service, resources, turns)
    _serve_daemon(service, resources, turns, shut_down)
    service.add_with_caller(
        pb.PreviewContextRequest, lambda request, caller: previews.preview(resources, request, caller)
    )
    service.add_with_caller(pb.LocateRequest, lambda request, caller: conversations.locate(resources, request, caller))
    service.add(pb.GetBudgetRequest, lambda request: spending.budget(resources, request))
    service.add(pb.ResolveHoldsRequest, lambda request: spending.resolve(resources, request))
    service.add(pb.GetUsageRequest, lambda request: spending.usage(resources, request))
    service.add(pb.AddPinRequest, lambda request: pins.add(resources, request))
    service.add(pb.RemovePinRequest, lambda request: pins.remove(resources, request))
    service.add(pb.ListPinsRequest, lambda request: pins.list_active(resources, request))
    service.add(pb.ListConversationsRequest, lambda request: conversations.list_conversations(resources, request))
    service.add(pb.ListTurnsRequest, lambda request: conversations.list_turns(resources, request))
    service.add(pb.ListPromptsRequest, lambda request: conversations.list_prompts(resources, request))
    service.add(pb.SearchRequest, lambda request: conversations.find_text(resources, request))
    service.add(pb.RenameConversationRequest, lambda request: conversations.rename(resources, request))
    service.add(pb.ForkConversationRequest, lambda request: forking.fork(resources, request))
    service.add(pb.ImportRequest, lambda request: importing.add(resources, request))
    service.add(pb.DeleteConversationRequest, lambda request: deletion.delete(resources, turns, request))
    service.add(pb.DeleteConversationsRequest, lambda request: deletion.delete_many(resources, turns, request))
    service.add(pb.ListProfilesRequest, lambda request: profiles.list_profiles(resources, request))
    service.add(pb.ListPresetsRequest, lambda _: profiles.list_presets())
    service.add(pb.ListModelsRequest, lambda request: profiles.models(resources, request))
    service.add(pb.AddProfileRequest, lambda request: profiles.add(resources, request))
    service.add(pb.UpdateProfileRequest, lambda request: profiles.update(resources, request))
    service.add(pb.RemoveProfileRequest, lambda request: profiles.remove(resources, request))
    service.add(pb.SetLimitsRequest, lambda request: profiles.set_limits(resources, request))
    service.add(pb.SetKeyRequest, lambda request: profiles.set_key(resources, request))
    service.add(pb.RemoveKeyRequest, lambda request: profiles.remove_key(resources, request))
    service.add(pb.ListKeysRequest, lambda _: profiles.list_keys(resources))
    service.add(pb.DiagnoseRequest, lambda _: doctor.diagnose(resources))
    return service


def _serve_turns(service: Service, resources: Resources, turns: Turns) -> None:
    async def submit(request: pb.SubmitRequest, caller: str) -> Stream:
        feed, is_replay = await turns.submit(messages.read_submit(request, caller), is_resumed=bool(request.after_seq))
        return Stream(_events(feed, request.after_seq), (("penny-replayed", str(is_replay).lower()),))

    async def replay(request: pb.ReplayRequest) -> Stream:
        return Stream(_events(await turns.follow(request.request_id), request.after_seq))

    async def stop(request: pb.StopRequest) -> pb.Execution:
        feed = await turns.stop(request.request_id)
        outcome = messages.outcome(await feed.ended())
        return pb.Execution(
            request_id=request.request_id,
            conversation=feed.accepted.conversation,
            state=outcome.state,
            outcome=outcome,
            last_seq=feed.last_seq,
        )

    async def watch_download(request: pb.WatchDownloadRequest) -> Stream:
        return Stream(_download(resources, await turns.follow(request.request_id)))

    service.add_with_caller(pb.SubmitRequest, submit)
    service.add(pb.ReplayRequest, replay)
    service.add(pb.StopRequest, stop)
    service.add(pb.WatchDownloadRequest, watch_download)


def _serve_daemon(service: Service, resources: Resources, turns: Turns, shut_down: Callable[[], None]) -> None:
    started_at_ms = resources.now_ms()

    async def backup(_: pb.BackupRequest) -> Stream:
        return Stream(backups.backup(resources.database))

    async def restore(request: pb.RestoreRequest) -> pb.RestoreResponse:
        return await asyncio.shield(backups.restore_in_use(resources.database, turns.paused(), request))

    async def get_status(_: pb.GetStatusRequest) -> pb.Status:
        status = pb.Status(
            version=__version__,
            pid=os.getpid(),
            started_at_ms=started_at_ms,
            running_turns=turns.running,
            store_path=str(resources.database.path),
            config_path=str(resources.config.path),
        )
        try:
            resources.config.current()
        except PennyError as error:
            status.MergeFrom(pb.Status(config_error=error.message, config_fix=messages.fix(error.fix)))
        return status

    async def shutdown(_: pb.ShutdownRequest) -> pb.ShutdownResponse:
        shut_down()
        return pb.ShutdownResponse()

    service.add(pb.BackupRequest, backup)
    service.add(pb.RestoreRequest, restore)
    service.add(pb.GetStatusRequest, get_status)
    service.add(pb.ShutdownRequest, shutdown)


def _events(feed: Feed, after_seq: int) -> AsyncIterator[pb.Event]:
    return (messages.event(seq, event) async for seq, event in events_after(feed, after_seq))


async def _download(resources: Resources, feed: Feed) -> AsyncIterator[pb.DownloadProgress]:
    if feed.accepted.downloads_model:
        async for done, total in resources.providers.watch_download(feed.accepted.model):
            if feed.outcome is not None:
                break
            yield pb.DownloadProgress(model=feed.accepted.model, done_bytes=done, total_bytes=total)
