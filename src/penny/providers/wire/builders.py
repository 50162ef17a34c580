"""The request that each protocol is sent: its path and its body."""

from urllib.parse import quote

from penny.providers.wire.decoding import Call, Json, present, spoken


def messages_request(call: Call) -> tuple[str, Json]:
    settings = call.route.profile.settings
    messages: list[Json] = [{"role": role, "content": text} for role, text in spoken(call.dialogue)]
    if len(messages) > 1:  # The last message holds the recall, which the next prompt will not repeat.
        messages[-2]["content"] = _cached(messages[-2]["content"])
    effort = settings.reasoning_effort
    return "/v1/messages", present(
        model=settings.model,
        system=call.system and _cached(call.system),
        messages=messages,
        stream=True,
        max_tokens=call.route.max_output_tokens,
        temperature=settings.temperature,
        thinking=effort and {"type": "disabled" if effort == "none" else "adaptive"},
        output_config=present(
            effort=None if effort == "none" else effort,
            format=None if call.schema is None else {"type": "json_schema", "schema": call.schema},
        ),
    )


def _cached(text: str) -> list[Json]:
    """The text, with a cache breakpoint at its end."""
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


def gemini_request(call: Call) -> tuple[str, Json]:
    settings = call.route.profile.settings
    model = quote(settings.model.removeprefix("models/"), safe="")
    return f"/v1beta/models/{model}:streamGenerateContent?alt=sse", present(
        systemInstruction=call.system and {"parts": [{"text": call.system}]},
        contents=[
            {"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}
            for role, text in spoken(call.dialogue)
        ],
        generationConfig=present(
            maxOutputTokens=call.route.max_output_tokens,
            temperature=settings.temperature,
            thinkingConfig=settings.reasoning_effort and _thinking(settings.reasoning_effort),
            responseMimeType=None if call.schema is None else "application/json",
            responseJsonSchema=call.schema,
        ),
    )


def _thinking(effort: str) -> Json:
    """Older models take a budget of tokens, and newer ones a level."""
    if effort == "none":
        return {"thinkingBudget": 0}
    amount = {"thinkingBudget": int(effort)} if effort.isdecimal() else {"thinkingLevel": effort}
    return {"includeThoughts": True, **amount}


def ollama_request(call: Call) -> tuple[str, Json]:
    settings = call.route.profile.settings
    return "/api/chat", present(
        model=settings.model,
        messages=[{"role": role, "content": text} for role, text in spoken(call.messages)],
        stream=True,
        truncate=False,
        shift=False,
        think=False if settings.reasoning_effort == "none" else settings.reasoning_effort,
        format=None if call.schema is None else call.schema or "json",
        options=present(
            num_predict=call.route.max_output_tokens,
            num_ctx=call.route.window_tokens,
            temperature=settings.temperature,
        ),
    )


def chat_request(call: Call) -> tuple[str, Json]:
    settings, preset = call.route.profile.settings, call.route.profile.preset
    body = present(
        model=settings.model,
        messages=[{"role": role, "content": text} for role, text in spoken(call.messages)],
        stream=True,
        stream_options={"include_usage": True} if preset.accepts_stream_options else None,
        temperature=settings.temperature,
        reasoning_effort=settings.reasoning_effort,
    )
    body[settings.output_cap_field or preset.cap_field] = call.route.max_output_tokens
    if call.schema is not None:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": call.schema},
        }
    return "/chat/completions", body


def responses_request(call: Call) -> tuple[str, Json]:
    settings = call.route.profile.settings
    effort = settings.reasoning_effort
    # Strict is the default here, and it refuses most schemas that people write. Penny checks the answer itself.
    shape = {"type": "json_schema", "name": "answer", "schema": call.schema, "strict": False}
    return "/responses", present(
        model=settings.model,
        instructions=call.system,
        input=[{"type": "message", "role": role, "content": text} for role, text in spoken(call.dialogue)],
        stream=True,
        store=False,  # Otherwise the provider keeps the conversation for a month.
        max_output_tokens=call.route.max_output_tokens,
        temperature=settings.temperature,
        reasoning=effort and {"effort": effort, "summary": "auto"},
        text=None if call.schema is None else {"format": shape},
    )
