"""The request that each protocol is sent: its path and its body. What differs by model is in rules.py."""

from decimal import Decimal
from typing import NamedTuple
from urllib.parse import quote

from penny.config.loader import Profile
from penny.config.settings import ProfileSettings
from penny.money import MICROS_PER_DOLLAR
from penny.providers.wire.claude_schema import claude_schema
from penny.providers.wire.decoding import Call, Json, present, spoken
from penny.providers.wire.rules import THINKING_BUDGETS, Rules, nearest_effort, nearest_temperature, rules_for

_CLAUDE_MARK = {"cache_control": {"type": "ephemeral"}}
_GPT_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# OpenAI looks for an entry only where this request has a mark. So the newest mark writes, the one before it finds what
# the last turn wrote, and the third allows for a turn that another model answered.
_MARKED_QUESTIONS = 3
_LEAST_CLAUDE_BUDGET = 1024


class _Fitted(NamedTuple):
    """A call, as near as its model can take it."""

    settings: ProfileSettings
    rules: Rules
    effort: str | None
    temperature: float | None
    # What the provider is to enforce.
    schema: Json | None
    # Alternating, from a question to the latest question.
    dialogue: list[Json]


def _fit(call: Call) -> _Fitted:
    settings, rules = call.route.profile.settings, rules_for(call.route.profile)
    can_send_budget = settings.protocol == "gemini" or (settings.protocol == "anthropic" and rules.needs_budget)
    effort = nearest_effort(rules, settings.reasoning_effort, can_send_budget)
    dialogue: list[Json] = [{"role": role, "content": text} for role, text in spoken(call.dialogue)]
    schema = None if call.schema is None else _enforceable(rules, call.schema)
    return _Fitted(settings, rules, effort, nearest_temperature(rules, settings.temperature, effort), schema, dialogue)


def needs_schema_in_prompt(profile: Profile, schema: Json) -> bool:
    """Where the provider cannot take it, or turns it into a grammar that the model never reads."""
    rules, is_grammar = rules_for(profile), profile.preset.is_local or profile.settings.protocol == "ollama"
    return is_grammar or rules.schemas == "json_mode" or _enforceable(rules, schema) is None


def _enforceable(rules: Rules, schema: Json) -> Json | None:
    if rules.schemas == "claude":
        return claude_schema(schema)
    return schema if rules.schemas == "any" or schema.get("type") == "object" else None


def chat_request(call: Call) -> tuple[str, Json]:
    fit, preset = _fit(call), call.route.profile.preset
    system: list[Json] = [{"role": "system", "content": call.system}] if call.system else []
    cache_options = _cache_options(call, fit)
    if cache_options:
        _mark(_earlier_questions(fit), "text", _GPT_MARK)
    elif fit.rules.cache == "marked":
        _mark(system + _previous_answer(fit), "text", _CLAUDE_MARK)
    thinking_off = fit.rules.thinking_off if fit.effort == "none" else ""
    body = present(
        model=fit.settings.model,
        messages=system + fit.dialogue,
        stream=True,
        stream_options={"include_usage": True} if preset.accepts_stream_options else None,
        store=False if fit.rules.takes_store else None,
        temperature=fit.temperature,
        reasoning_effort=None if thinking_off else fit.effort,
        thinking=present(type=thinking_off),
        response_format=_response_format(fit),
        prompt_cache_key=call.cache_key if fit.rules.takes_cache_key else None,
        prompt_cache_options=cache_options,
        provider=_price_ceiling(call, fit),
    )
    body[fit.settings.output_cap_field or preset.cap_field] = call.route.max_output_tokens
    return "/chat/completions", body


def _response_format(fit: _Fitted) -> Json | None:
    if fit.schema is None:
        return None
    if fit.rules.schemas == "json_mode":
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": fit.schema}}


def responses_request(call: Call) -> tuple[str, Json]:
    fit = _fit(call)
    cache_options = _cache_options(call, fit)
    if cache_options or fit.rules.cache == "marked":  # OpenRouter translates this mark for other vendors.
        _mark(_earlier_questions(fit), "input_text", _GPT_MARK)
    if fit.rules.takes_phase:
        for answer in fit.dialogue[1::2]:
            answer["phase"] = "final_answer"
    # Strict is the default here, and it refuses most schemas that people write. Penny checks the answer itself.
    shape = {"type": "json_schema", "name": "answer", "schema": fit.schema, "strict": False}
    return "/responses", present(
        model=fit.settings.model,
        instructions=call.system,
        input=[{"type": "message", **message} for message in fit.dialogue],
        stream=True,
        store=False,  # Otherwise the provider keeps the conversation for a month.
        max_output_tokens=call.route.max_output_tokens,
        temperature=fit.temperature,
        reasoning=fit.effort and {"effort": fit.effort, "summary": "auto"},
        text=None if fit.schema is None else {"format": shape},
        prompt_cache_key=call.cache_key if fit.rules.takes_cache_key else None,
        prompt_cache_options=cache_options,
        provider=_price_ceiling(call, fit),
    )


def messages_request(call: Call) -> tuple[str, Json]:
    fit = _fit(call)
    _mark(_previous_answer(fit), "text", _CLAUDE_MARK)
    return "/v1/messages", present(
        model=fit.settings.model,
        system=call.system and [{"type": "text", "text": call.system, **_CLAUDE_MARK}],
        messages=fit.dialogue,
        stream=True,
        max_tokens=call.route.max_output_tokens,
        temperature=fit.temperature,
        # Merged with the owner's, it could make a mixture of two kinds.
        thinking=None if "thinking" in fit.settings.extra_body else _claude_thinking(fit, call.route.max_output_tokens),
        output_config=present(
            effort=None if fit.effort == "none" or fit.rules.needs_budget else fit.effort,
            format=None if fit.schema is None else {"type": "json_schema", "schema": fit.schema},
        ),
        provider=_price_ceiling(call, fit),
    )


def _claude_thinking(fit: _Fitted, cap: int) -> Json | None:
    if fit.effort == "none":
        return {"type": fit.rules.thinking_off or "disabled"}
    if fit.effort and (budget := _budget(fit, cap)) is not None:
        budget = max(min(budget, cap - 1), _LEAST_CLAUDE_BUDGET)
        return {"type": "enabled", "budget_tokens": budget} if budget < cap else None
    # Unless it is shown, a long spell of thinking looks like a stalled stream.
    return {"type": "adaptive", "display": "summarized"} if fit.effort or fit.rules.reasons_by_default else None


def gemini_request(call: Call) -> tuple[str, Json]:
    fit = _fit(call)
    model = quote(fit.settings.model.removeprefix("models/"), safe="")
    return f"/v1beta/models/{model}:streamGenerateContent?alt=sse", present(
        systemInstruction=call.system and {"parts": [{"text": call.system}]},
        contents=[
            {"role": "user" if message["role"] == "user" else "model", "parts": [{"text": message["content"]}]}
            for message in fit.dialogue
        ],
        store=False if fit.rules.takes_store else None,
        generationConfig=present(
            maxOutputTokens=call.route.max_output_tokens,
            temperature=fit.temperature,
            thinkingConfig=fit.effort and _gemini_thinking(fit, call.route.max_output_tokens),
            responseMimeType=None if fit.schema is None else "application/json",
            responseJsonSchema=fit.schema,
        ),
    )


def _gemini_thinking(fit: _Fitted, cap: int) -> Json:
    if fit.effort == "none":
        return {"thinkingBudget": 0}
    budget = _budget(fit, cap)
    return {"includeThoughts": True} | ({"thinkingLevel": fit.effort} if budget is None else {"thinkingBudget": budget})


def ollama_request(call: Call) -> tuple[str, Json]:
    fit = _fit(call)
    return "/api/chat", present(
        model=fit.settings.model,
        messages=[{"role": "system", "content": call.system}, *fit.dialogue] if call.system else fit.dialogue,
        stream=True,
        truncate=False,
        shift=False,
        think=False if fit.effort == "none" else fit.effort,
        format=None if fit.schema is None else fit.schema or "json",
        options=present(
            num_predict=call.route.max_output_tokens,
            num_ctx=call.route.window_tokens,
            temperature=fit.temperature,
        ),
    )


def _budget(fit: _Fitted, cap: int) -> int | None:
    """The tokens to think for: the owner's number, or a level's, leaving a quarter of the cap for the answer."""
    if fit.effort and fit.effort.isdecimal():
        return int(fit.effort)
    if fit.rules.needs_budget and fit.effort in THINKING_BUDGETS:
        return min(THINKING_BUDGETS[fit.effort], max(cap * 3 // 4, THINKING_BUDGETS["minimal"]))
    return None


def _cache_options(call: Call, fit: _Fitted) -> Json | None:
    """Left to itself, OpenAI would charge for an entry that ends after the recall, which no later prompt repeats."""
    owners = fit.settings.extra_body.get("prompt_cache_options")
    has_chosen = isinstance(owners, dict) and "mode" in owners
    return {"mode": "explicit"} if fit.rules.cache == "latest" and call.has_recall and not has_chosen else None


def _earlier_questions(fit: _Fitted) -> list[Json]:
    return fit.dialogue[:-1:2][-_MARKED_QUESTIONS:]


def _previous_answer(fit: _Fitted) -> list[Json]:
    """The end of what the next prompt will repeat, if there is one. Claude looks back from a mark by itself."""
    return fit.dialogue[-2:-1]


def _mark(messages: list[Json], block_type: str, mark: Json) -> None:
    for message in messages:
        message["content"] = [{"type": block_type, "text": message["content"], **mark}]


def _price_ceiling(call: Call, fit: _Fitted) -> Json | None:
    """Keeps a router from choosing an upstream that charges more than was held."""
    if not fit.rules.takes_max_price:
        return None
    prices = call.route.prices
    reachable = prices.reachable(call.max_input_tokens)
    dollars = {
        "prompt": max(rates.input for rates in reachable),
        "completion": max(rates.output for rates in reachable),
    }
    if fit.settings.input_price is None:  # A profile's own prices have no way to allow a fee.
        dollars["request"] = Decimal(prices.per_request_micros) / MICROS_PER_DOLLAR
    return {"max_price": {name: f"{amount.normalize():f}" for name, amount in dollars.items()}}
