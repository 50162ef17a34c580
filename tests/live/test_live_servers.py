"""Real turns on llama.cpp's server and on Ollama, both started here on loopback with SmolLM2-135M-Instruct."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from penny.v1 import assistant_pb2 as pb
from tests.support.home import eventually, program

FREE = {"input_price": 0, "output_price": 0, "temperature": 0, "max_output_tokens": 40}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, ready_url, env=None):
    def is_ready():
        try:
            return httpx.get(ready_url, trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(is_ready)
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def llamacpp(gguf):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --ctx-size 2048 --parallel 1 --threads 1 --cache-ram 0 --offline"
    with serving(
        [program("llama-server"), "-m", gguf, "-a", "smol", *options.split()], f"http://127.0.0.1:{port}/health"
    ):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def ollama(gguf):
    if not shutil.which("ollama"):
        pytest.skip("ollama is not installed")
    origin = f"http://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"HOME": folder, "OLLAMA_HOST": origin, "OLLAMA_NO_CLOUD": "1"}
        with serving(["ollama", "serve"], origin, env):
            Path(folder, "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread 1\n")
            subprocess.run(["ollama", "create", "smol"], cwd=folder, env=env, check=True, capture_output=True)
            yield origin


@pytest.mark.parametrize(
    ("server", "protocol"),
    [("llamacpp", "openai"), ("llamacpp", "openai-responses"), ("llamacpp", "anthropic"), ("ollama", "ollama")],
)
def test_turns_a_token_cap_and_an_overflow(shared, gguf, request, server, protocol):
    base_url = request.getfixturevalue(server) + "/v1" * protocol.startswith("openai")
    settings = FREE | {"protocol": protocol, "base_url": base_url, "model": "smol", "system": "Be brief."}
    if server == "ollama":
        settings["context_tokens"] = 2048
    shared.configure(**settings)
    first = shared.ask("What is the capital of France? Answer in one word.")
    second = shared.ask("And of Italy?", conversation=first.accepted.conversation)
    assert "Paris" in first.text
    assert "Rome" in second.text
    assert second.ending[0] == "COMPLETED", second
    assert second.outcome.usage.input_tokens > first.outcome.usage.input_tokens > 0
    assert shared.client.call(pb.ListModelsRequest(), pb.ListModelsResponse).models[0].name.startswith("smol")
    assert shared.ask("7 " * 2500).ending == ("FAILED", "CONTEXT_OVERFLOW")
    shared.configure(**settings | {"max_output_tokens": 5})
    assert shared.ask("Tell me a long story.").ending == ("TRUNCATED", "TOKEN_CAP")
    if protocol in ("openai", "ollama"):
        shared.configure(**settings)
        schema = {"type": "object", "required": ["city"], "properties": {"city": {"enum": ["Paris"]}}}
        shaped = shared.ask(
            "The capital of France, as JSON?", json_schema=json.dumps(schema | {"additionalProperties": False})
        )
        assert shaped.ending[0] == "COMPLETED"
        assert json.loads(shaped.text) == {"city": "Paris"}


def test_the_servers_own_count_shows_the_prefix_reused(shared, llamacpp):
    bound = {"max_context_chars": 2500}
    shared.configure(**bound)
    notes = [f"Note {n}: the parcel for room {n * 3} arrived on Monday." for n in range(70)]
    for note in notes[:60]:
        shared.ask(note, conversation="cached")
    shared.configure(**FREE | bound | {"base_url": f"{llamacpp}/v1", "max_output_tokens": 4})
    usages = [shared.ask(note, conversation="cached").outcome.usage for note in notes[60:]][1:]
    share = sum(usage.cached_input_tokens for usage in usages) / sum(usage.input_tokens for usage in usages)
    print(f"cached share: {share:.1%}")
    assert share > 0.5
