"""Responses that the vendors' own SDKs accept as their types, streamed and whole."""

import asyncio
import json
from typing import get_args

import anthropic.types
import groq.types.chat
import mistralai.client.models
import ollama
import openai.types.chat
import openai.types.responses
import openrouter.components
import pytest
from google.genai import types as genai
from pydantic import TypeAdapter

from penny.model.events import COMPLETED, Usage
from tests.support.decoding import call_for, generate
from tests.support.provider import DONE, event

HEAD = {"id": "i", "created": 1, "model": "m"}
COUNTS = {"prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130}
DETAILED = COUNTS | {
    "prompt_tokens_details": {"cached_tokens": 60},
    "completion_tokens_details": {"reasoning_tokens": 10},
}
USAGE = Usage(input_tokens=100, output_tokens=30, cached_input_tokens=60, reasoning_tokens=10)


def built(sdk_type, **fields):
    """As the SDK writes it, once it has checked it."""
    adapter = TypeAdapter(sdk_type)
    value = adapter.validate_python(fields)
    assert not getattr(value, "model_extra", None)
    return adapter.dump_python(value, mode="json", by_alias=True, exclude_unset=True)


def chat_stream(sdk_type, delta=None, **last):
    def chunk(delta, finish=None, **more):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return event(built(sdk_type, **HEAD, object="chat.completion.chunk", choices=choices, **more))

    return [chunk(delta or {"role": "assistant", "content": "Paris"}), chunk({}, "stop", **last), DONE]


def chat_whole():
    choices = [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Paris"}}]
    fields = {"choices": choices, "usage": DETAILED, "service_tier": "priority"}
    return built(openai.types.chat.ChatCompletion, **HEAD, object="chat.completion", **fields)


def response(status="completed", tier="priority"):
    text = {"type": "output_text", "text": "Paris", "annotations": []}
    output = [
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "hm"}]},
        {"type": "message", "id": "a", "role": "assistant", "status": "completed", "content": [text]},
    ]
    usage = {
        "input_tokens": 100,
        "output_tokens": 30,
        "total_tokens": 130,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 10},
    }
    tools = {"parallel_tool_calls": False, "tool_choice": "none", "tools": []}
    fields = {"status": status, "output": output, "usage": usage, "service_tier": tier, **tools}
    return built(openai.types.responses.Response, id="i", created_at=1, model="m", object="response", **fields)


def responses_stream():
    types, place = openai.types.responses, {"item_id": "a", "output_index": 1, "content_index": 0, "logprobs": []}
    events = [
        (types.ResponseCreatedEvent, {"type": "response.created", "response": response("in_progress", "auto")}),
        (types.ResponseTextDeltaEvent, {"type": "response.output_text.delta", "delta": "Paris", **place}),
        (types.ResponseCompletedEvent, {"type": "response.completed", "response": response()}),
    ]
    return [event(built(kind, sequence_number=n, **fields)) for n, (kind, fields) in enumerate(events)]


OUTPUT = {"output_tokens": 30, "output_tokens_details": {"thinking_tokens": 10}}


def message(content=(), stop_reason=None, **usage):
    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1, "inference_geo": "us", **usage}
    fields = {"content": list(content), "stop_reason": stop_reason, "usage": {"service_tier": "priority", **usage}}
    return built(anthropic.types.Message, id="i", type="message", role="assistant", model="m", **fields)


def messages_stream(stop_reason="end_turn", **usage):
    events = [
        {"type": "message_start", "message": message(**usage)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Paris"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": OUTPUT},
        {"type": "message_stop"},
    ]
    return [event(built(anthropic.types.RawMessageStreamEvent, **fields)) for fields in events]


def messages_whole():
    blocks = [{"type": "thinking", "thinking": "hm", "signature": "s"}, {"type": "text", "text": "Paris"}]
    return message(blocks, "end_turn", **OUTPUT)


def gemini_whole(reason="STOP"):
    candidate = {"content": {"parts": [{"text": "hm", "thought": True}, {"text": "Paris"}]}, "finish_reason": reason}
    usage = {
        "prompt_token_count": 100,
        "cached_content_token_count": 60,
        "candidates_token_count": 20,
        "thoughts_token_count": 10,
        "service_tier": "priority",
    }
    return built(genai.GenerateContentResponse, candidates=[candidate], usage_metadata=usage)


def ollama_whole():
    counts = {"prompt_eval_count": 100, "eval_count": 30}
    said = {"role": "assistant", "content": "Paris", "thinking": "hm"}
    return built(ollama.ChatResponse, message=said, done=True, done_reason="stop", **counts)


MISTRAL_PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "Paris"}]
# Each is the protocol and the body, then the usage, the tier and the region that it must give.
STREAMS = {
    "openai": (
        "openai",
        chat_stream(openai.types.chat.ChatCompletionChunk, usage=DETAILED, service_tier="priority"),
        *(USAGE, "priority", ""),
    ),
    "groq": ("openai", chat_stream(groq.types.chat.ChatCompletionChunk, x_groq={"usage": DETAILED}), USAGE, "", ""),
    "mistral": (
        "openai",
        chat_stream(
            mistralai.client.models.CompletionChunk,
            {"content": MISTRAL_PARTS},
            usage=COUNTS | {"service_tier": "priority"},
        ),
        *(Usage(100, 30), "priority", ""),
    ),
    "openrouter": (
        "openai",
        chat_stream(openrouter.components.ChatStreamChunk, usage=DETAILED, service_tier="flex"),
        *(USAGE, "flex", ""),
    ),
    "responses": ("openai-responses", responses_stream(), USAGE, "priority", ""),
    "anthropic": ("anthropic", messages_stream(), USAGE, "priority", "us"),
    "anthropic in fast mode": ("anthropic", messages_stream(speed="fast"), USAGE, "fast", "us"),
    "gemini": ("gemini", [event(gemini_whole())], USAGE, "priority", ""),
    "ollama": ("ollama", [json.dumps(ollama_whole()).encode() + b"\n"], Usage(100, 30), "", ""),
}
WHOLE = {
    "openai": chat_whole(),
    "responses": response(),
    "anthropic": messages_whole(),
    "gemini": gemini_whole(),
    "ollama": ollama_whole(),
}


def decoded(protocol, chunks, content_type="text/event-stream"):
    return asyncio.run(generate(call_for(protocol), chunks, {"Content-Type": content_type}))


def check(name, chunks, content_type):
    protocol, _, usage, tier, region = STREAMS[name]
    ending, generation = decoded(protocol, chunks, content_type)
    assert ending == COMPLETED
    assert generation.answer.text == "Paris"
    assert generation.report.usage == usage
    assert generation.report.tier == tier
    assert generation.report.region == region


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_gives_its_text_thinking_tokens_tier_and_region(name):
    check(name, STREAMS[name][1], "application/x-ndjson" if name == "ollama" else "text/event-stream")


@pytest.mark.parametrize("label", ["text/plain; charset=utf-8", "application/json", ""])
@pytest.mark.parametrize("name", STREAMS)
def test_a_mislabelled_stream_is_known_by_its_body(name, label):
    check(name, [bytes([byte]) for byte in b"".join(STREAMS[name][1])], label)


@pytest.mark.parametrize("label", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", WHOLE)
def test_one_whole_json_reply_is_used(name, indent, label):
    body = b"\n \n" + json.dumps(WHOLE[name], indent=indent).encode()
    check(name, [body[i : i + 5] for i in range(0, len(body), 5)], label)


def test_geminis_chunks_may_come_as_one_array():
    check("gemini", [json.dumps([gemini_whole()]).encode()], "application/json")


@pytest.mark.parametrize("name", WHOLE)
def test_a_body_that_holds_no_whole_answer_fails(name):
    for body in (json.dumps(WHOLE[name]).encode()[:-1], b'{"status": "ok"}', b"Welcome to nginx", b""):
        ending, generation = decoded(STREAMS[name][0], [body], "text/plain")
        assert ending.reason == "MALFORMED_STREAM"
        assert generation.report.usage is None


def test_a_whole_response_that_is_still_in_progress_is_not_complete():
    ending, _ = decoded("openai-responses", [json.dumps(response("in_progress")).encode()], "application/json")
    assert ending.reason == "UNEXPECTED_FINISH"


def test_geminis_continuation_is_a_truncated_answer():
    ending, _ = decoded("gemini", [event(gemini_whole(genai.FinishReason.CONTINUATION))])
    assert ending.state.name == "TRUNCATED"


def test_every_stop_reason_of_anthropics_has_its_ending():
    reasons = {
        stop: decoded("anthropic", messages_stream(stop))[0].reason for stop in get_args(anthropic.types.StopReason)
    }
    assert reasons == {
        "end_turn": "",
        "stop_sequence": "",
        "max_tokens": "TOKEN_CAP",
        "model_context_window_exceeded": "TOKEN_CAP",
        "tool_use": "TOOL_CALL",
        "refusal": "FILTERED",
        "schema_enforcement_failed": "SCHEMA_MISMATCH",
        "pause_turn": "UNEXPECTED_FINISH",
    }
