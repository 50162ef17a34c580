"""Wires the daemon together: migrate, reconcile, bind, serve, and shut down in good order."""

import asyncio
import signal
import stat
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from penny import __version__
from penny.config.keyfolder import KeyFolder
from penny.config.loader import ConfigFile
from penny.daemon.custody import Custody, give_up
from penny.daemon.notify import Notifier
from penny.errors import PennyError, Reason
from penny.fronts.grpc.handlers import SERVICE
from penny.fronts.grpc.service import build_service
from penny.limits import MAX_RPC_BYTES
from penny.manage.deletion import finish_interrupted_work
from penny.paths import Paths, check_own_file, grpc_address
from penny.providers.servers import Providers
from penny.store.database import Database
from penny.store.index import Indexer
from penny.turns.driver import Turns
from penny.turns.resources import Resources

# How long followers get to read their last events.
_FAREWELL_S = 1.0
# How often to look whether the lock, the socket and the store are still there. Each commit looks at the store too.
_WATCH_S = 1.0

log = structlog.get_logger()


async def serve(paths: Paths, custody: Custody, now_ms: Callable[[], int]) -> None:
    stopping, notifier = asyncio.Event(), Notifier()
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
    grpc_address(paths.socket)
    _remove_stale_socket(paths.socket)
    async with AsyncExitStack() as cleanup:
        database = Database(paths.store, custody.check, give_up)
        cleanup.push_async_callback(database.close)
        await database.open()
        config, keys, indexer = ConfigFile(paths.config), KeyFolder(paths.keys), Indexer(database)
        cleanup.push_async_callback(indexer.aclose)
        config.use_keys(keys)
        providers = Providers(keys, paths.data)
        cleanup.push_async_callback(providers.aclose)
        resources = Resources(database, indexer, config, keys, providers, now_ms)
        turns = Turns(resources)
        await turns.recover()
        await finish_interrupted_work(database)

        health_service = health.aio.HealthServicer()
        await health_service.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        handler = build_service(resources, turns, stopping.set).handler()
        inode = await _listen(paths.socket, handler, health_service, cleanup)
        log.info("ready", version=__version__, socket=str(paths.socket))
        notifier.ready()

        while not await _is_set_within(stopping, _WATCH_S):
            try:
                custody.check()
                await database.check_files()
                if not (paths.socket.is_socket() and paths.socket.lstat().st_ino == inode):
                    paths.socket.unlink(missing_ok=True)
                    inode = await _listen(paths.socket, handler, health_service, cleanup)
                    log.warning("socket put back")
            except (PennyError, OSError, RuntimeError) as error:
                give_up(f"its lock or socket could not be put back: {error}")
        custody.check()
        notifier.stopping()
        log.info("stopping", running_turns=turns.running)
        await health_service.enter_graceful_shutdown()
        await turns.close()
    log.info("stopped")


async def _listen(
    socket: Path, handler: grpc.GenericRpcHandler, health_service: "health.aio.HealthServicer", cleanup: AsyncExitStack
) -> int:
    """Returns the socket's inode. A server whose socket is lost keeps its clients, and stops with the rest."""
    options = [("grpc.max_receive_message_length", MAX_RPC_BYTES), ("grpc.http2.bdp_probe", 0)]
    server = grpc.aio.server(handlers=[handler], options=options)
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    reflection.enable_server_reflection((SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME), server)
    try:
        server.add_insecure_port(grpc_address(socket))
    except RuntimeError:
        raise PennyError(Reason.DAEMON_UNREACHABLE, f"{socket} cannot be made. Is its disk full?") from None
    socket.chmod(0o600)
    inode = socket.lstat().st_ino
    await server.start()
    cleanup.push_async_callback(server.stop, _FAREWELL_S)
    return inode


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


def _remove_stale_socket(socket: Path) -> None:
    check_own_file(socket)
    if socket.exists() and not stat.S_ISSOCK(socket.stat().st_mode):
        raise PennyError(Reason.DAEMON_UNREACHABLE, f"{socket} is not a socket. Move it out of the way.")
    socket.unlink(missing_ok=True)
