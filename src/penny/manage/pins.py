"""Adds, removes and lists pins."""

from contextlib import suppress

from penny.config.choosing import choose_profile
from penny.context.assemble import Fixed, bare_prompt
from penny.errors import Fix, PennyError, Reason
from penny.manage import messages, paging
from penny.manage.deletion import scrub
from penny.model.events import State
from penny.providers.resolve.routes import Route
from penny.store import conversations, pins, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.history import StoredHistory
from penny.text import check_name, check_text
from penny.turns.prepare import find_conversation, system_text
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

# Pins must leave room for at least this turn.
_SHORT_TURN = "x" * 40


async def add(resources: Resources, request: pb.AddPinRequest) -> pb.Pin:
    is_turn = request.HasField("turn")
    check_name("conversation", request.conversation, required=is_turn or not request.is_global)
    check_text("text", request.text, required=not is_turn)

    home = await resources.database.glance(lambda db: find_conversation(db, request.conversation))
    routes = await routes_to_fit(resources, None if request.is_global else home.profile)

    def write(db: Db) -> pb.Pin:
        conversation, text, created_name = Conversation(), request.text, None
        if is_turn:
            conversation = conversations.require(db, request.conversation)
            text = _quoted_turn(db, conversation, request.turn)
        elif not request.is_global:
            conversation = find_conversation(db, request.conversation)
            if not conversation.key:
                now_ms, created_name = resources.now_ms(), conversation.name
                conversation = conversations.create(db, conversation._replace(created_ms=now_ms, updated_ms=now_ms))
        pin = messages.pin(pins.add(db, conversation.key, text, is_global=request.is_global, turn=request.turn))
        check_pins_fit(db, Conversation() if request.is_global else conversation, routes)
        pin.created_name = created_name or ""
        return pin

    return await resources.database.write(write)


async def remove(resources: Resources, request: pb.RemovePinRequest) -> pb.Pin:
    async with resources.database.upkeep:
        pin = await resources.database.write(lambda db: pins.remove(db, request.id))
    await scrub(resources.database)
    return messages.pin(pin)


async def list_active(resources: Resources, request: pb.ListPinsRequest) -> pb.ListPinsResponse:
    check_name("conversation", request.conversation)
    (after,), size = paging.position(request, 0), paging.page_size(request)

    def read(db: Db) -> pb.ListPinsResponse:
        key = conversations.require(db, request.conversation).key if request.conversation else 0
        found = [pin for pin in pins.active(db, key) if pin.key > after]
        page, token = paging.cut(found, size, lambda pin: [pin.key])
        return pb.ListPinsResponse(pins=[messages.pin(pin) for pin in page], next_page_token=token)

    return await resources.database.read(read)


async def routes_to_fit(resources: Resources, profile_name: str | None) -> list[Route]:
    """Those whose prompts will carry a pin; for a global one, all. A profile that cannot run has no prompt to fit."""
    config = resources.config.current()
    routes = []
    for name in config.profiles if profile_name is None else [profile_name]:
        with suppress(PennyError):
            if (profile := choose_profile(config, name)).settings.enabled:
                routes.append(await resources.providers.route(profile, resources.now_ms()))
    return routes


def check_pins_fit(db: Db, conversation: Conversation, routes: list[Route]) -> None:
    history, pinned = StoredHistory(db, conversation), [pin.text for pin in pins.active(db, conversation.key)]
    for route in routes:
        try:
            system = system_text(conversation.system, route.profile)
            bare_prompt(history, Fixed(system, pinned, _SHORT_TURN), route.max_context_chars)
        except PennyError as error:
            raise PennyError(
                error.reason,
                f"the pin does not fit: with the other pins, the system text and a short turn, a prompt would have "
                f"{error.details['needed_chars']} characters, and profile '{route.profile.name}' allows "
                f"{route.max_context_chars}. Pin less, remove a pin, or raise max_context_chars.",
                Fix("remove_pin"),
                **error.details,
            ) from None


def _quoted_turn(db: Db, conversation: Conversation, number: int) -> str:
    turn = turns.by_number(db, conversation.key, number)
    if turn.state == State.RUNNING:
        raise PennyError(Reason.CONVERSATION_BUSY, f"turn {number} is still running. Pin it once it has ended.")
    (exchange,) = StoredHistory(db, conversation).exchanges(number, number)
    return f"User: {exchange.text}" + (f"\nAssistant: {exchange.answer}" if turn.answer_chars else "")
