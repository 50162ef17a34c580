"""Drives the embedded model's runtime, and watches its child processes."""

import asyncio
import random
import subprocess
import sys
from contextlib import aclosing, contextmanager

import httpx
import pytest

from penny.errors import PennyError, Reason
from penny.providers.embedded.runtime import LocalModels
from tests.support.home import program
from tests.support.hub import FIRST_PART_BYTES

MODEL = "SmolLM2-135M-Instruct"
HUB_MODEL = "someone/tiny/q8/model.gguf"
WINDOW = 512
UNLOADABLE_GGUF = b"GGUF" + bytes(4) + random.Random(0).randbytes(FIRST_PART_BYTES + 1000)

DAEMON = """
import asyncio, sys
from pathlib import Path
from penny.providers.embedded.runtime import LocalModels

async def main(folder, cache, model):
    async with LocalModels(Path(folder), Path(cache)).serve(model, 512):
        print("serving", flush=True)
        await asyncio.Event().wait()

asyncio.run(main(*sys.argv[1:]))
"""


def run(scenario, folder, cache, runner=asyncio.run, **options):
    async def main():
        async with aclosing(LocalModels(folder, cache, **options)) as models:
            return await scenario(models)

    return runner(main())


async def chat(socket_path, text="What is the capital of France?", max_tokens=10):
    request = {"messages": [{"role": "user", "content": text}], "max_tokens": max_tokens, "temperature": 0}
    transport = httpx.AsyncHTTPTransport(uds=str(socket_path))
    async with httpx.AsyncClient(transport=transport, timeout=None) as client:
        return await client.post("http://localhost/v1/chat/completions", json=request)


async def use(models, model):
    async with models.serve(model, WINDOW) as socket_path:
        return (await chat(socket_path)).json()["choices"][0]["message"]["content"]


async def failure(models, model, window=WINDOW):
    with pytest.raises(PennyError) as raised:
        async with models.serve(model, window):
            pass
    assert raised.value.reason is Reason.MODEL_UNAVAILABLE
    return raised.value.message


async def start(coroutine):
    """Run a coroutine up to its first suspension."""
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    return task


async def until(condition):
    """For what another process does in its own time. The suite's timeout is the bound."""
    while not condition():
        await asyncio.sleep(0.01)


def processes(marker):
    """The living children whose arguments hold `marker`, each supervisor before its worker."""
    listing = subprocess.check_output([program("ps"), "-Aww", "-o", "pid=,pgid=,args="], text=True)
    rows = [line.split() for line in listing.splitlines() if "-m penny.providers." in line and str(marker) in line]
    return [int(row[0]) for row in sorted(rows, key=lambda row: row[0] != row[1])]


@contextmanager
def daemon(folder, cache, model):
    command = [sys.executable, "-c", DAEMON, folder, cache, model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()
