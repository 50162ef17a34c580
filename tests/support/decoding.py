"""Runs the real runner on bytes in memory, where a test needs exact chunks or thousands of responses."""

from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from penny.budget.pricing import FREE
from penny.config.loader import ConfigFile
from penny.model.parts import Message
from penny.providers.resolve.routes import Route
from penny.providers.runner import Generation
from penny.providers.wire.decoding import Call


def call_for(protocol):
    settings = f'protocol="{protocol}"\nmodel="m"\ninput_price=1\noutput_price=1\nmax_retries=0'
    profile = ConfigFile(Path()).parse(f"[profiles.p]\n{settings}").profile("p")
    return Call(Route(profile, FREE, 100_000, 8192, 8192, None), "", [Message.of("user", "hi")])


class _Canned(httpx.AsyncByteStream):
    def __init__(self, status, headers, chunks):
        self.status, self.headers, self.chunks = status, headers, chunks
        self.rejected_fields = {}

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk

    @asynccontextmanager
    async def send(self, request, unix_socket):
        yield httpx.Response(self.status, headers=self.headers, stream=self)


async def generate(call, chunks, headers, status=200):
    generation = Generation(call, lambda delta: delta.text.encode())
    return await generation.run(_Canned(status, headers, chunks)), generation


async def decode(call, chunks, headers, status=200):
    """The state, the reason, the text and the token counts."""
    ending, generation = await generate(call, chunks, headers, status)
    usage = generation.decoder.usage
    counts = usage and (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens)
    return ending.state.name, ending.reason, generation.answer.text, counts
