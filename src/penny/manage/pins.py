"""Adds, removes and lists pins."""

from contextlib import suppress

from penny.errors import PennyError, Reason
from penny.manage import paging
from penny.manage.deletion import scrub
from penny.providers.resolve.routes import Route, when_ready
from penny.store import conversations, pins, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.text import check_name, check_text
from penny.turns.prepare import choose_conversation, plan_turn
from penny.turns.resources import Workspace
from penny.v1 import assistant_pb2 as pb

# Pins must leave room for at least this turn.
_SHORT_TURN = "x" * 40


async def add(workspace: Workspace, request: pb.AddPinRequest) -> pb.Pin:
    is_turn = request.HasField("turn")
    check_name("conversation", request.conversation, required=is_turn or not request.is_global)
    check_text("text", request.text, required=not is_turn)

    def write(db: Db) -> pb.Pin:
        conversation, text, created_name = Conversation(), request.text, None
        if is_turn:
            conversation = conversations.require(db, request.conversation)
            text = _quoted_turn(db, conversation, request.turn)
        elif not request.is_global:
            conversation = choose_conversation(db, request.conversation, False, "")
            if not conversation.key:
                now_ms, created_name = workspace.now_ms(), conversation.name
                conversation = conversations.create(db, conversation._replace(created_ms=now_ms, updated_ms=now_ms))
        pin = pins.add(db, conversation.key, text, is_global=request.is_global, turn=request.turn).message()
        check_pins_fit(db, workspace, conversation, is_global=request.is_global)
        pin.created_name = created_name or ""
        return pin

    return await when_ready(lambda: workspace.database.write(write))


async def remove(workspace: Workspace, request: pb.RemovePinRequest) -> pb.Pin:
    async with workspace.database.upkeep:
        pin = await workspace.database.write(lambda db: pins.remove(db, request.id))
    await scrub(workspace.database)
    return pin.message()


async def list_active(workspace: Workspace, request: pb.ListPinsRequest) -> pb.ListPinsResponse:
    check_name("conversation", request.conversation)
    (after,), size = paging.position(request, 0), paging.page_size(request)

    def read(db: Db) -> pb.ListPinsResponse:
        key = conversations.require(db, request.conversation).key if request.conversation else 0
        found = [pin for pin in pins.active(db, key) if pin.key > after]
        page, token = paging.cut(found, size, lambda pin: [pin.key])
        return pb.ListPinsResponse(pins=[pin.message() for pin in page], next_page_token=token)

    return await workspace.database.read(read)


def check_pins_fit(db: Db, workspace: Workspace, conversation: Conversation, *, is_global: bool) -> None:
    for route in _routes(workspace, conversation, is_global):
        _check_fits(db, Conversation() if is_global else conversation, route)


def _quoted_turn(db: Db, conversation: Conversation, number: int) -> str:
    turn = turns.by_number(db, conversation.key, number)
    if turn.state == pb.RUNNING:
        raise PennyError(Reason.CONVERSATION_BUSY, f"turn {number} is still running. Pin it once it has ended.")
    exchange = turn._replace(replaced=False).exchange
    return f"User: {turn.text}" + (f"\nAssistant: {exchange.answer}" if exchange else "")


def _routes(workspace: Workspace, conversation: Conversation, is_global: bool) -> list[Route]:
    """Those whose prompts will carry the pin. A profile that cannot run a turn has no prompt to fit."""
    config = workspace.config.current()
    routes = []
    for name in config.profiles if is_global else [conversation.profile]:
        with suppress(PennyError):
            if (profile := config.profile(name)).settings.enabled:
                routes.append(workspace.router.route(profile, workspace.now_ms()))
    return routes


def _check_fits(db: Db, conversation: Conversation, route: Route) -> None:
    try:
        plan_turn(db, conversation, route, _SHORT_TURN)
    except PennyError as error:
        raise PennyError(
            error.reason,
            f"the pin does not fit: with the other pins, the system text and a short turn, a prompt would have "
            f"{error.details['needed_chars']} characters, and profile '{route.profile.name}' allows "
            f"{route.max_context_chars}. Pin less, remove a pin with `penny unpin`, or raise max_context_chars.",
            **error.details,
        ) from None
