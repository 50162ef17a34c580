"""Each preset's requests, held to the request types of the official SDKs. An unknown key fails."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from types import UnionType
from typing import Literal, Union, get_args, get_origin

import pytest
from typing_extensions import get_type_hints, is_typeddict

from penny.config.presets import PRESETS
from tests.providers.sending import converse, last_body, use

SCHEMA = json.dumps({"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]})
hints = cache(get_type_hints)


def faults(value, shape, path="body"):
    """For SDKs whose requests are TypedDicts, in which pydantic leaves anything typed Iterable unchecked."""
    origin, arguments = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        each = [faults(value, choice, path) for choice in arguments]
        return [fault for found in each for fault in found] if all(each) else []
    if is_typeddict(shape) and isinstance(value, dict):
        known = hints(shape)
        required = {
            key
            for key, hint in hints(shape, include_extras=True).items()
            if str(get_origin(hint)).endswith(".Required")
        }
        odd = [f"{path}.{key}" for key in (value.keys() - known.keys()) | (required - value.keys())]
        return odd + [f for key in value.keys() & known.keys() for f in faults(value[key], known[key], f"{path}.{key}")]
    if origin in (list, Iterable, Sequence):
        if not isinstance(value, list):
            return [path]
        return [fault for member in value for fault in faults(member, arguments[0], f"{path}[]")]
    if origin is Literal:
        return [] if value in arguments else [path]
    kind = int | float if shape is float else origin or shape
    return [] if not is_typeddict(shape) and isinstance(value, kind) else [path]


def without(body, *keys):
    return {key: value for key, value in body.items() if key not in keys}


def openai_chat(body):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    assert not faults(body, CompletionCreateParamsStreaming)


def deepseek(body):
    """It has no SDK. Its reference is OpenAI's, with a switch for thinking."""
    openai_chat(without(body, "thinking"))


def openai_responses(body):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    assert not faults(body, ResponseCreateParamsStreaming)


def anthropic(body):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    assert not faults(body, MessageCreateParamsStreaming)


def older_anthropic(body):
    """The SDK speaks a later version of the API than Penny does, and that has no temperature."""
    anthropic(without(body, "temperature"))


def groq(body):
    """Its chunk type documents stream_options, though its request type lacks it."""
    from groq.types.chat.completion_create_params import CompletionCreateParams

    assert not faults(without(body, "stream_options"), CompletionCreateParams)


def gemini(body):
    """The SDK's one config becomes generationConfig and the fields beside it."""
    from google.genai import types

    config = without(body, "contents", "generationConfig") | body["generationConfig"]
    types.GenerateContentConfig.model_validate(config, extra="forbid")
    for content in body["contents"]:
        types.Content.model_validate(content, extra="forbid")


def survives(model, body):
    """These SDKs drop what they do not know, so all that was sent must come out again."""

    def lost(sent, kept, path):
        if isinstance(sent, dict) and isinstance(kept, dict):
            return [each for key in sent for each in lost(sent[key], kept.get(key), f"{path}.{key}")]
        if isinstance(sent, list) and isinstance(kept, list):
            return [each for pair in zip(sent, kept, strict=True) for each in lost(*pair, f"{path}[]")]
        return [] if sent == kept else [path]

    assert not lost(body, model.model_validate(body).model_dump(mode="json", by_alias=True), "body")


def mistral(body):
    from mistralai.client.models import ChatCompletionStreamRequest

    survives(ChatCompletionStreamRequest, body)


def openrouter(body):
    from openrouter.components import ChatRequest

    survives(ChatRequest, body)


def openrouter_responses(body):
    from openrouter.components import ResponsesRequest

    survives(ResponsesRequest, body)


def ollama(body):
    """The server has two switches against cutting a prompt, which its Python client lacks."""
    from ollama._types import ChatRequest, Message, Options

    survives(ChatRequest, without(body, "truncate", "shift"))
    survives(Options, body["options"])
    for message in body["messages"]:
        survives(Message, message)


ROUTES = [
    ("openai", "gpt-6.3-astra", "openai", openai_chat),
    ("openai", "gpt-6-luna", "openai-responses", openai_responses),
    ("azure", "gpt-5.6-sol", "openai", openai_chat),
    ("anthropic", "claude-opus-5-6", "anthropic", anthropic),
    ("anthropic", "claude-sonnet-5-5", "anthropic", anthropic),
    ("anthropic", "claude-haiku-4-5", "anthropic", older_anthropic),
    ("gemini", "gemini-4-neon", "gemini", gemini),
    ("gemini", "gemini-2.5-flash", "gemini", gemini),
    ("openrouter", "anthropic/claude-opus-5.5", "openai", openrouter),
    ("openrouter", "openai/gpt-6-astra", "openai", openrouter),
    ("openrouter", "openai/gpt-6-astra", "openai-responses", openrouter_responses),
    ("groq", "openai/gpt-oss-120b", "openai", groq),
    ("mistral", "mistral-medium-latest", "openai", mistral),
    ("deepseek", "deepseek-flash", "openai", deepseek),
    ("xai", "grok-4.7", "openai", openai_chat),
    ("ollama", "qwen3", "ollama", ollama),
    *((preset, "m", "openai", openai_chat) for preset in ("llamacpp", "vllm", "lmstudio")),
]
each_route = pytest.mark.parametrize(("preset", "model", "protocol", "check"), ROUTES)


def test_every_preset_with_an_address_is_checked():
    assert {preset for preset, *_ in ROUTES} == {name for name, preset in PRESETS.items() if not preset.is_embedded}


@each_route
def test_requests_fit_the_sdks_types(shared, preset, model, protocol, check):
    efforts = [{"reasoning_effort": effort} for effort in ("none", "minimal", "high", "max", "3000")]
    for settings in ({}, {"system": "Be brief."}, {"json_schema": SCHEMA}, {"temperature": 0.5}, *efforts):
        check(last_body(shared, preset, model, protocol, max_reasoning_tokens=0, **settings))


@each_route
def test_a_conversation_with_recall_fits_the_sdks_types(shared, preset, model, protocol, check):
    use(shared, preset, model, protocol, system="Be brief.", max_context_chars=4000, max_reasoning_tokens=0)
    notes = [f"Crate{number} is in the cellar. " + "It is a heavy thing to lift. " * 15 for number in range(12)]
    bodies = converse(shared, [*notes, "Where is crate5?"])
    assert '"Where is crate5?"' not in json.dumps(bodies[-1]), "no recall came before the question"
    for body in bodies:
        check(body)


@each_route
def test_the_check_notices_an_unknown_key(shared, preset, model, protocol, check):
    body = last_body(shared, preset, model, protocol, max_reasoning_tokens=0)
    (body.get("messages") or body.get("input") or body["contents"])[-1]["novel"] = 1
    with pytest.raises((AssertionError, ValueError), match="novel"):
        check(body)
