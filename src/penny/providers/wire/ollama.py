"""Ollama's own protocol. Unlike its imitations of the others, it can be told never to cut the prompt."""

from typing import Any

import msgspec
from msgspec import Struct

from penny.providers.wire.builders import ollama_request
from penny.providers.wire.decoding import COMMON_ENDINGS, TOOL_CALL, Decoder, Wire, parse


class _Message(Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[Any] | None = None


class _Line(Struct):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    # Zeros are left out.
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


_LINE = msgspec.json.Decoder(_Line)


class OllamaDecoder(Decoder):
    endings = COMMON_ENDINGS

    def feed(self, payload: bytes) -> None:
        line = parse(payload, _LINE)
        if message := line.message:
            self.answer.add_reasoning(message.thinking or "")
            self.answer.add_output(message.content or "")
            if message.tool_calls:
                self.end(TOOL_CALL)
        if line.error:
            self.fail(line.error)
        elif line.done:
            self.is_done = True
            self.finish(line.done_reason)
            self.report_usage(line.prompt_eval_count, line.eval_count)


WIRE = Wire(ollama_request, OllamaDecoder, models_path="/api/tags", version_suffix="/api", has_think_tags=True)
