"""The same reply in each protocol's words, written from the vendors' specifications."""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.support.provider import DONE, Reply, chunk, event, usage


class Dialect(NamedTuple):
    path: str
    key_header: tuple
    text: Callable
    thought: Callable
    # Takes "stop", "cap" or anything else, and reports 100 tokens in (60 cached, where it can) and 30 out.
    end: Callable
    error: Callable
    cap: Callable
    start: tuple = ()
    content_type: str = "text/event-stream"

    def reply(self, *steps):
        return Reply([*self.start, *steps], headers={"Content-Type": self.content_type})


def _chat_end(why):
    reason = {"stop": "stop", "cap": "length"}.get(why, why)
    return [chunk(finish=reason), usage(100, 30, prompt_tokens_details={"cached_tokens": 60}), DONE]


def _responses_end(why):
    counts = {"input_tokens": 100, "output_tokens": 30, "input_tokens_details": {"cached_tokens": 60}}
    if why == "stop":
        return [event({"type": "response.completed", "response": {"usage": counts}})]
    details = {"reason": "max_output_tokens" if why == "cap" else why}
    return [event({"type": "response.incomplete", "response": {"usage": counts, "incomplete_details": details}})]


def _anthropic_end(why):
    reason = {"stop": "end_turn", "cap": "max_tokens"}.get(why, why)
    counts = {"output_tokens": 30, "input_tokens": None}
    return [
        event({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": counts}),
        event({"type": "message_stop"}),
    ]


def gemini(*parts, **more):
    return event({"candidates": [{"content": {"parts": list(parts)}, **more}]})


def _gemini_end(why):
    counts = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 20,
        "thoughtsTokenCount": 10,
    }
    reason = {"stop": "STOP", "cap": "MAX_TOKENS"}.get(why, why)
    return [event({"candidates": [{"finishReason": reason}], "usageMetadata": counts})]


def _line(**fields):
    return json.dumps(fields).encode() + b"\n"


_OPENING_USAGE = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}

DIALECTS = {
    "openai": Dialect(
        path="/v1/chat/completions",
        key_header=("authorization", "Bearer k"),
        text=chunk,
        thought=lambda text: chunk(reasoning_content=text),
        end=_chat_end,
        error=lambda text: event({"error": {"message": text}}),
        cap=lambda body: body["max_tokens"],
    ),
    "openai-responses": Dialect(
        path="/v1/responses",
        key_header=("authorization", "Bearer k"),
        start=(event({"type": "keepalive"}),),
        text=lambda text: event({"type": "response.output_text.delta", "delta": text}),
        thought=lambda text: event({"type": "response.reasoning_summary_text.delta", "delta": text}),
        end=_responses_end,
        error=lambda text: event({"type": "error", "code": "server_error", "message": text}),
        cap=lambda body: body["max_output_tokens"],
    ),
    "anthropic": Dialect(
        path="/v1/messages",
        key_header=("x-api-key", "k"),
        start=(event({"type": "message_start", "message": {"usage": _OPENING_USAGE}}), event({"type": "ping"})),
        text=lambda text: event({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}),
        thought=lambda text: event(
            {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": text}}
        ),
        end=_anthropic_end,
        error=lambda text: event({"type": "error", "error": {"type": "overloaded_error", "message": text}}),
        cap=lambda body: body["max_tokens"],
    ),
    "gemini": Dialect(
        path="/v1beta/models/m:streamGenerateContent?alt=sse",
        key_header=("x-goog-api-key", "k"),
        text=lambda text: gemini({"text": text}),
        thought=lambda text: gemini({"text": text, "thought": True}),
        end=_gemini_end,
        error=lambda text: json.dumps({"error": {"code": 500, "message": text}}, indent=2).encode(),
        cap=lambda body: body["generationConfig"]["maxOutputTokens"],
    ),
    "ollama": Dialect(
        path="/api/chat",
        key_header=("authorization", "Bearer k"),
        content_type="application/x-ndjson",
        text=lambda text: _line(message={"content": text}, done=False),
        thought=lambda text: _line(message={"content": "", "thinking": text}, done=False),
        end=lambda why: [
            _line(done=True, done_reason={"cap": "length"}.get(why, why), prompt_eval_count=100, eval_count=30)
        ],
        error=lambda text: _line(error=text),
        cap=lambda body: body["options"]["num_predict"],
    ),
}


def speak(penny, provider, protocol, **settings):
    """Point the test profile at the provider, with the base URL as that vendor's SDK takes it."""
    base_url = provider.url if protocol.startswith("openai") else provider.origin
    penny.configure(protocol=protocol, base_url=base_url, **settings)
    return DIALECTS[protocol]
