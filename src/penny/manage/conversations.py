"""Finds, reads and names stored conversations."""

from contextlib import suppress

from penny.context.terms import query_terms
from penny.errors import PennyError
from penny.manage import messages, paging
from penny.store import conversations, pins, search, turns
from penny.store.connection import Db
from penny.store.conversations import Conversation
from penny.store.snippets import snippet
from penny.store.turns import Turn
from penny.text import check_name, check_text
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb

PAGE_CHARS = 500_000
MAX_PROMPT_CHARS = 4000


async def locate(resources: Resources, request: pb.LocateRequest, caller: str) -> pb.LocateResponse:
    def read(db: Db) -> pb.LocateResponse:
        request_id: str | None
        if target == "request_id":
            turn = turns.locate(db, request.request_id)
            request_id, conversation = turn.request_id, conversations.get(db, turn.conversation)
        elif target == "conversation":
            conversation = conversations.locate(db, request.conversation)
            newest = turns.between(db, conversation.key, conversation.turn_count, conversation.turn_count)
            request_id = next((turn.request_id for turn in newest), None)
        else:
            request_id, conversation = conversations.last_used(db, caller)
        return pb.LocateResponse(request_id=request_id or "", conversation=conversation.id)

    if target := request.WhichOneof("target"):
        check_name(target, getattr(request, target), required=True)
    return await resources.database.read(read)


async def list_conversations(
    resources: Resources, request: pb.ListConversationsRequest
) -> pb.ListConversationsResponse:
    size = paging.page_size(request)
    updated_ms, key = paging.position(request, paging.END, 0)

    def read(db: Db) -> pb.ListConversationsResponse:
        if request.oldest_first:
            found = conversations.stored_after(db, key, size + 1)
        else:
            found = conversations.used_before(db, updated_ms, key, size + 1)
        page, token = paging.cut(found, size, lambda each: [each.updated_ms, each.key])
        return pb.ListConversationsResponse(
            conversations=[messages.conversation(each) for each in page], next_page_token=token
        )

    return await resources.database.read(read)


async def list_turns(resources: Resources, request: pb.ListTurnsRequest) -> pb.ListTurnsResponse:
    check_name("conversation", request.conversation, required=True)

    def read(db: Db) -> pb.ListTurnsResponse:
        conversation = conversations.require(db, request.conversation)
        (after,) = paging.position(request, max(0, conversation.turn_count - request.last) if request.last else 0)
        response, chars = pb.ListTurnsResponse(conversation=messages.conversation(conversation)), 0
        for turn in turns.between(db, conversation.key, after + 1, after + paging.page_size(request)):
            response.turns.append(message := _turn(db, turn, for_archive=request.for_archive))
            after, chars = turn.number, chars + turn.question_chars + len(message.answer) + len(message.reasoning)
            if chars > PAGE_CHARS:
                break
        if request.with_cost:
            response.cost_micros = turns.cost_micros(db, conversation.key)
        if after < conversation.turn_count:
            response.next_page_token = paging.token(after)
        elif request.for_archive:
            response.pins.extend(messages.pin(pin) for pin in pins.active(db, conversation.key) if not pin.is_global)
        return response

    return await resources.database.read(read)


def _turn(db: Db, turn: Turn, *, for_archive: bool) -> pb.Turn:
    message = messages.turn(turn, turns.content(db, turn))
    if for_archive and turn.accepted:
        message.replay.accepted.CopyFrom(messages.accepted(turn.accepted))
        message.replay.fingerprint = (turn.fingerprint or b"").hex()
        message.replay.cuts.extend(turns.cuts(db, turn))
    return message


async def rename(resources: Resources, request: pb.RenameConversationRequest) -> pb.Conversation:
    check_name("conversation", request.conversation, required=True)
    check_name("name", request.name)

    def write(db: Db) -> Conversation:
        return conversations.rename(db, conversations.require(db, request.conversation), request.name)

    return messages.conversation(await resources.database.write(write))


async def list_prompts(resources: Resources, request: pb.ListPromptsRequest) -> pb.ListPromptsResponse:
    (before,), size = paging.position(request, paging.END), paging.page_size(request)
    found = await resources.database.read(lambda db: turns.questions_before(db, before, MAX_PROMPT_CHARS, size + 1))
    page, token = paging.cut(found, size, lambda keyed: [keyed[0]])
    return pb.ListPromptsResponse(texts=[text for _, text in page], next_page_token=token)


async def find_text(resources: Resources, request: pb.SearchRequest) -> pb.SearchResponse:
    check_name("conversation", request.conversation)
    check_text("query", request.query)
    terms, (start,), size = query_terms(request.query), paging.position(request, 0), paging.page_size(request)

    def read(db: Db) -> pb.SearchResponse:
        scope = conversations.require(db, request.conversation).key if request.conversation else None
        titled = [] if scope else search.titled(db, terms)
        found = [(each.key, 0, "title", each.title) for each in titled[start:]]
        for key, span, text in search.best_passages(db, terms, scope, max(0, start - len(titled)), size + 1):
            found.append((key, span.turn, "assistant" if span.from_assistant else "user", text))
        response = pb.SearchResponse(next_page_token=paging.token(start + size) if len(found) > size else "")
        for key, turn, role, text in found[:size]:
            line, matched = snippet(text, terms)
            conversation = messages.conversation(conversations.get(db, key))
            response.hits.add(conversation=conversation, turn=turn, role=role, snippet=line, matched=matched)
        return response

    with suppress(PennyError):  # On a full disk, what is indexed already can still be found.
        await resources.indexer.catch_up()
    return await resources.database.read(read)
