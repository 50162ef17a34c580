"""Shows prompts without sending them."""

from penny.context.assemble import Prompt
from penny.errors import PennyError, Reason
from penny.providers.resolve.routes import when_ready
from penny.store import recipes, turns
from penny.store.connection import Db
from penny.text import check_name, check_text
from penny.turns.prepare import choose_conversation, choose_profile, plan_turn
from penny.turns.resources import Workspace
from penny.v1 import assistant_pb2 as pb


async def preview(workspace: Workspace, request: pb.PreviewContextRequest, caller: str) -> pb.PreviewContextResponse:
    for field in ("conversation", "profile", "request_id"):
        check_name(field, getattr(request, field))
    check_text("text", request.text)
    check_text("system", request.system)
    if not request.request_id:
        return await when_ready(lambda: workspace.database.read(lambda db: _next(db, workspace, request, caller)))
    if len(request.ListFields()) > 1:
        raise PennyError(Reason.INVALID_INPUT, "a past request's prompt is fixed: give its id and nothing else.")
    return await workspace.database.read(lambda db: _past(db, request.request_id))


def _next(db: Db, workspace: Workspace, request: pb.PreviewContextRequest, caller: str) -> pb.PreviewContextResponse:
    conversation = choose_conversation(db, request.conversation, request.continue_last, caller)
    if request.HasField("system"):
        conversation = conversation._replace(system=request.system)
    profile = choose_profile(workspace.config.current(), request.profile, conversation)
    route = workspace.router.route(profile, workspace.now_ms())
    plan = plan_turn(db, conversation, route, request.text)
    facts = pb.Accepted(
        profile=profile.name,
        model=profile.settings.model,
        hold_micros=plan.hold_micros,
        max_context_chars=plan.prompt.max_chars,
        summarized_turns=plan.summarized_turns,
    )
    return _response(plan.prompt, facts)


def _past(db: Db, request_id: str) -> pb.PreviewContextResponse:
    turn = turns.require(db, request_id)
    return _response(recipes.rebuild(db, turn), pb.Accepted.FromString(turn.accepted or b""))


def _response(prompt: Prompt, facts: pb.Accepted) -> pb.PreviewContextResponse:
    return pb.PreviewContextResponse(
        messages=[pb.Message(role=role, text=text) for role, text in prompt.messages],
        parts=[pb.ContextPart(name=name, chars=chars) for name, chars in prompt.parts.items()],
        context_chars=prompt.chars,
        max_context_chars=facts.max_context_chars,
        recent_turns=len(prompt.selection.recent),
        summarized_turns=facts.summarized_turns,
        hold_micros=facts.hold_micros,
        profile=facts.profile,
        model=facts.model,
    )
