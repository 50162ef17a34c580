"""Shows prompts without sending them."""

from penny.budget.limits import turn_limits
from penny.context.assemble import Prompt
from penny.errors import PennyError, Reason
from penny.manage import messages
from penny.model.requests import Ask, TurnRequest, check_request
from penny.store import recipes, turns
from penny.store.connection import Db
from penny.turns.holds import allowances_of, fit_cap
from penny.turns.prepare import choose, plan_turn
from penny.turns.resources import Resources
from penny.v1 import assistant_pb2 as pb


async def preview(resources: Resources, request: pb.PreviewContextRequest, caller: str) -> pb.PreviewContextResponse:
    asked = TurnRequest(
        request_id=request.request_id,
        input=Ask(messages.read_question(request.attachments, request.text)),
        conversation=request.conversation,
        continue_last=request.continue_last,
        profile=request.profile,
        system=request.system if request.HasField("system") else None,
        options=tuple(request.options),
        caller=caller,
    )
    check_request(asked, is_preview=True)
    if not request.request_id:
        return await _next(resources, asked)
    if len(request.ListFields()) > 1:
        raise PennyError(Reason.INVALID_INPUT, "a past request's prompt is fixed: give its id and nothing else.")
    return await resources.database.read(lambda db: _past(db, request.request_id))


async def _next(resources: Resources, request: TurnRequest) -> pb.PreviewContextResponse:
    config = resources.config.current()
    plan = await plan_turn(resources, *await choose(resources, config, request))
    plan = fit_cap(plan, min(limit.room for limit in turn_limits(allowances_of(config, plan.route), None)))
    response = _response(plan.prompt)
    response.profile, response.model = plan.route.profile.name, plan.route.profile.settings.model
    response.hold_micros, response.summarized_turns = plan.hold_micros, plan.summarized_turns
    response.max_context_chars = plan.prompt.max_chars
    return response


def _past(db: Db, request_id: str) -> pb.PreviewContextResponse:
    turn = turns.require(db, request_id)
    response = _response(recipes.rebuild(db, turn))
    for name in ("profile", "model", "hold_micros", "summarized_turns", "max_context_chars"):
        setattr(response, name, getattr(turn.accepted, name))
    return response


def _response(prompt: Prompt) -> pb.PreviewContextResponse:
    return pb.PreviewContextResponse(
        messages=[pb.Message(role=message.role, text=message.text) for message in prompt.messages],
        parts=[pb.ContextPart(name=name, chars=chars) for name, chars in prompt.sections.items()],
        context_chars=prompt.chars,
        recent_turns=len(prompt.selection.recent),
    )
