"""Real servers' responses decode to the right outcome, however their bytes are split."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from tests.support.decoding import call_for, decode

RECORDINGS = sorted((Path(__file__).parents[1] / "recorded").glob("*.http"))
PROTOCOLS = {
    "openai": "openai",
    "503": "openai",
    "responses": "openai-responses",
    "anthropic": "anthropic",
    "chat": "ollama",
}
# The first that a file's name holds applies.
ENDINGS = {
    "loading-model": ("FAILED", "OVERLOADED"),
    "model-not-found": ("FAILED", "MODEL_NOT_FOUND"),
    "mid-character": ("FAILED", "EMPTY_ANSWER"),
    "overflow-truncated": ("FAILED", "EMPTY_ANSWER"),
    "ollama-openai-context-overflow": ("FAILED", "EMPTY_ANSWER"),
    "context-overflow": ("FAILED", "CONTEXT_OVERFLOW"),
    "max-tokens": ("TRUNCATED", "TOKEN_CAP"),
    "": ("COMPLETED", ""),
}
COUNTS = {
    "llamacpp-anthropic-stop": (42, 24, 8),
    "llamacpp-responses-stop": (42, 24, 8),
    "ollama-anthropic-max-tokens": (15, 0, 5),
    "ollama-chat-stop": (21, 0, 19),
    "ollama-responses-stop": (21, 0, 19),
}


def text_in(body):
    """By pattern, and so not as the decoders find it."""
    strings = re.findall(rb'(?:"content"|"delta"|"text_delta","text"):("(?:[^"\\]|\\.)*")', body)
    return "".join(map(json.loads, strings))


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_recording(path):
    head, body = re.split(rb"\r?\n\r?\n", path.read_bytes(), maxsplit=1)
    status, *lines = head.decode().splitlines()
    headers = [line.split(": ") for line in lines if line.startswith("Content-Type")]
    call = call_for(PROTOCOLS[path.stem.split("-")[1]])
    in_two = [[body[:cut], body[cut:]] for cut in range(len(body))]
    in_runs = [[body[i : i + size] for i in range(0, len(body), size)] for size in range(1, 20)]

    async def outcomes():
        return {await decode(call, chunks, headers, int(status.split()[1])) for chunks in in_two + in_runs}

    ((state, reason, text, counts),) = asyncio.run(outcomes())
    assert (state, reason) == next(ending for part, ending in ENDINGS.items() if part in path.stem)
    assert text == text_in(body)
    assert counts == COUNTS.get(path.stem, counts)
    assert counts or "include-usage" not in path.stem
