"""Finds and reads stored conversations."""

from penny.context.terms import query_terms
from penny.manage import paging
from penny.model.events import Packed
from penny.store import conversations, pins, search, turns, usage
from penny.store.connection import Db
from penny.store.snippets import snippet
from penny.text import check_name, check_text
from penny.turns.resources import Workspace
from penny.v1 import assistant_pb2 as pb

PAGE_CHARS = 500_000
MAX_PROMPT_CHARS = 4000


async def locate(workspace: Workspace, request: pb.LocateRequest, caller: str) -> pb.LocateResponse:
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
    return await workspace.database.read(read)


async def list_conversations(
    workspace: Workspace, request: pb.ListConversationsRequest
) -> pb.ListConversationsResponse:
    size = paging.page_size(request)
    updated_ms, key = paging.position(request, paging.END, 0)

    def read(db: Db) -> pb.ListConversationsResponse:
        if request.oldest_first:
            found = conversations.stored_after(db, key, size + 1)
        else:
            found = conversations.used_before(db, updated_ms, key, size + 1)
        page, token = paging.cut(found, size, lambda each: [each.updated_ms, each.key])
        return pb.ListConversationsResponse(conversations=[each.message() for each in page], next_page_token=token)

    return await workspace.database.read(read)


async def list_turns(workspace: Workspace, request: pb.ListTurnsRequest) -> pb.ListTurnsResponse:
    check_name("conversation", request.conversation, required=True)

    def read(db: Db) -> pb.ListTurnsResponse:
        conversation = conversations.require(db, request.conversation)
        (after,) = paging.position(request, max(0, conversation.turn_count - request.last) if request.last else 0)
        response, chars = pb.ListTurnsResponse(conversation=conversation.message()), 0
        for turn in turns.between(db, conversation.key, after + 1, after + paging.page_size(request)):
            if turn.state == pb.RUNNING:
                turn = turn._replace(**Packed.of(turns.stored_deltas(db, turn.key))._asdict())
            response.turns.append(turn.message(for_archive=request.for_archive))
            after, chars = turn.number, chars + len(turn.text) + len(turn.answer) + len(turn.reasoning)
            if chars > PAGE_CHARS:
                break
        if request.with_cost:
            response.cost_micros = usage.conversation_cost(db, conversation.key)
        if after < conversation.turn_count:
            response.next_page_token = paging.token(after)
        elif request.for_archive:
            response.pins.extend(pin.message() for pin in pins.active(db, conversation.key) if not pin.is_global)
        return response

    return await workspace.database.read(read)


async def list_prompts(workspace: Workspace, request: pb.ListPromptsRequest) -> pb.ListPromptsResponse:
    (before,), size = paging.position(request, paging.END), paging.page_size(request)
    found = await workspace.database.read(lambda db: turns.prompts_before(db, before, MAX_PROMPT_CHARS, size + 1))
    page, token = paging.cut(found, size, lambda keyed: [keyed[0]])
    return pb.ListPromptsResponse(texts=[text for _, text in page], next_page_token=token)


async def find_text(workspace: Workspace, request: pb.SearchRequest) -> pb.SearchResponse:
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
            conversation = conversations.get(db, key).message()
            response.hits.add(conversation=conversation, turn=turn, role=role, snippet=line, matched=matched)
        return response

    return await workspace.database.read(read)
