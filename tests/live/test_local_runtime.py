"""The embedded model's server, with real child processes and the real 135M model."""

import asyncio
import importlib.metadata
import json
import os
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest
import uvloop

from penny.config.presets import STARTER_MODEL
from penny.errors import PennyError
from penny.paths import model_cache
from penny.providers.embedded.models import KNOWN_MODELS, check_available, locate, needs_download
from penny.providers.embedded.releases import DIRECT_ANSWER
from tests.support.embedded import (
    MODEL,
    WINDOW,
    chat,
    daemon,
    failure,
    processes,
    run,
    until,
    use,
)

# Stands in for xllamacpp. The first look at its log finds half a line, and only then is the rest written.
LATE_LOGGER = """
import os
from unittest.mock import MagicMock as CommonParams

def Server(params):
    def read_then_write(*arguments, pread=os.pread):
        seen = pread(*arguments)
        os.write(2, b" cause\\n")
        return seen

    os.write(2, b"0.00.001 E load: the real")
    os.pread = read_then_write
    raise RuntimeError("Failed to init server")
"""


def test_the_daemon_imports_nothing_heavy():
    code = (
        "import sys, penny.providers.embedded.runtime, penny.providers.embedded.models as m;"
        f"m.check_available({STARTER_MODEL!r});"
        "print({'numpy', 'gguf', 'huggingface_hub', 'xllamacpp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_spelling_of_a_size_shares_one_file(cache, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    assert STARTER_MODEL in KNOWN_MODELS
    assert needs_download(STARTER_MODEL)
    model_cache().mkdir(parents=True)
    locate(STARTER_MODEL, model_cache()).gguf.touch()
    assert not needs_download("Granite-4.0-350M")
    assert not needs_download(STARTER_MODEL.upper())
    assert needs_download("SmolLM2-1.7B-Instruct")


@pytest.mark.parametrize(
    "model",
    ["", "llama3", "a/b", "model.gguf", "a/b.gguf", "./a/b/c.gguf", "a/b/../../../c.gguf", "a/b/c.bin"],
)
def test_an_unknown_model_is_refused_with_the_choices(model):
    with pytest.raises(PennyError, match=r"SmolLM2-360M-Instruct.*owner/repo/file\.gguf"):
        check_available(model)


def test_a_model_file_must_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for model in ("~/mine.gguf", "~", "~no-such-user/mine.gguf", "/nul\0.gguf", "/" + "x" * 5000):
        with pytest.raises(PennyError, match="no model file"):
            check_available(model)
    (tmp_path / "mine.gguf").touch()
    check_available("~/mine.gguf")
    assert not needs_download("~/mine.gguf")


@pytest.mark.parametrize(
    ("installer", "origin", "ending"),
    [
        ("pip", None, "-m pip install '.[local]'"),
        ("uv", {"url": "file:///my%20src", "dir_info": {"editable": True}}, " -e '/my src[local]'"),
        ("pip", {"url": "file:///src", "dir_info": {}}, "install 'penny-assistant[local] @ file:///src'"),
        (
            "uv",
            {"url": "https://example.org/penny", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "'penny-assistant[local] @ git+https://example.org/penny@abc'",
        ),
    ],
)
def test_a_missing_extra_gives_the_install_command(installer, origin, ending, tmp_path, monkeypatch):
    (tmp_path / "INSTALLER").write_text(installer)
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    installed = importlib.metadata.PathDistribution(tmp_path)
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [installed])
    monkeypatch.setattr("penny.providers.embedded.models.find_spec", lambda module: None)
    with pytest.raises(PennyError) as raised:
        check_available(MODEL)
    assert raised.value.message.splitlines()[0].endswith(ending)
    assert ("uv pip install" in raised.value.message) == (installer == "uv")


@pytest.mark.parametrize("runner", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_cached_model_answers_privately_and_offline(runner, gguf, hub, folder, capfd):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(folder / "m7.sock"))

    async def scenario(models):
        async with models.serve(MODEL, WINDOW) as socket_path:
            assert list(folder.iterdir()) == [socket_path]
            assert len(socket_path.name) <= len("penny.sock")
            assert stat.S_IMODE(socket_path.stat().st_mode) == 0o600
            assert os.getsid(processes(folder)[0]) != os.getsid(0)
            assert [step async for step in models.watch(MODEL)] == []
            assert "Paris" in await use(models, MODEL)

    run(scenario, folder, model_cache(), runner)
    assert processes(folder) == []
    assert list(folder.iterdir()) == []
    assert hub.requests == []
    printed = capfd.readouterr()
    assert printed.out == ""
    assert printed.err == ""


def test_each_request_gets_the_whole_window_and_no_more(gguf, folder, cache):
    async def scenario(models):
        async def ask(words):
            async with models.serve(str(gguf), WINDOW) as socket_path:
                return await chat(socket_path, "word " * words, max_tokens=1)

        replies = await asyncio.gather(ask(300), ask(301), ask(WINDOW))
        assert [reply.status_code for reply in replies] == [200, 200, 400]
        assert replies[2].json()["error"]["type"] == "exceed_context_size_error"
        assert len(processes(folder)) == 2

    run(scenario, folder, cache)


@pytest.mark.parametrize("is_release", [True, False], ids=["release", "own file"])
def test_the_servers_defaults_yield_to_a_request(is_release, gguf, folder, cache, tmp_path):
    (tmp_path / "mine.gguf").symlink_to(gguf)
    question = {"role": "user", "content": "Why?"}

    async def scenario(models):
        async with models.serve(MODEL if is_release else str(tmp_path / "mine.gguf"), WINDOW) as socket_path:
            with httpx.Client(transport=httpx.HTTPTransport(uds=str(socket_path)), timeout=None) as client:

                def post(path, **body):
                    return client.post(f"http://localhost/{path}", json=body).json()

                usual = post("completion", prompt="a", n_predict=1)["generation_settings"]
                assert usual["temperature"] == pytest.approx(0.2)
                assert usual["top_p"] == pytest.approx(0.9)
                assert (
                    post("completion", prompt="a", n_predict=1, temperature=1)["generation_settings"]["temperature"]
                    == 1
                )
                assert (DIRECT_ANSWER in post("apply-template", messages=[question])["prompt"]) == is_release
                assert post("apply-template", messages=[{"role": "system", "content": "Rhyme."}, question])[
                    "prompt"
                ] == ("<|im_start|>system\nRhyme.<|im_end|>\n<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n")

    run(scenario, folder, model_cache())


def test_an_idle_model_gives_way_to_itself_under_another_window(gguf, folder, cache):
    async def scenario(models):
        await use(models, str(gguf))
        first = set(processes(folder))
        async with models.serve(str(gguf), 2 * WINDOW):
            await until(lambda: not first & set(processes(folder)))
            assert len(processes(folder)) == 2

    run(scenario, folder, cache, idle_s=3600)


def test_a_window_beyond_the_model_is_refused(gguf, folder, cache):
    assert "window is 8192 tokens" in run(lambda models: failure(models, str(gguf), 9000), folder, cache)


def test_an_idle_model_is_unloaded_but_never_under_a_user(gguf, folder, cache):
    async def scenario(models):
        async with models.serve(str(gguf), WINDOW):
            loaded = processes(folder)
        async with models.serve(str(gguf), WINDOW) as socket_path:
            await use(models, str(gguf))
            assert (await chat(socket_path)).is_success
            assert processes(folder) == loaded
        await until(lambda: not processes(folder))
        assert list(folder.iterdir()) == []
        assert "Paris" in await use(models, str(gguf))

    run(scenario, folder, cache, idle_s=0)


@pytest.mark.parametrize("victim", [0, 1], ids=["supervisor", "worker"])
def test_a_dead_server_is_replaced(victim, gguf, folder, cache):
    async def scenario(models):
        async with models.serve(str(gguf), WINDOW) as socket_path:
            with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError):
                connection.connect(str(socket_path))
                os.kill(processes(folder)[victim], signal.SIGKILL)
                connection.recv(1)  # Blocks the loop, so that it has not yet heard of the death.
        assert "Paris" in await use(models, str(gguf))

    run(scenario, folder, cache)
    assert processes(folder) == []
    assert list(folder.iterdir()) == []


def test_a_failed_load_is_explained_however_late_the_log_is_written(folder, cache, tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text(LATE_LOGGER)
    (tmp_path / "mine.gguf").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert '"the real cause"' in run(lambda models: failure(models, str(tmp_path / "mine.gguf")), folder, cache)


def test_a_killed_daemon_takes_its_server_along(gguf, folder, cache):
    with daemon(folder, cache, gguf) as process:
        assert process.stdout.readline() == b"serving\n"
        # Stopped, it is as deaf as when native code holds the GIL.
        os.kill(processes(folder)[1], signal.SIGSTOP)
    asyncio.run(until(lambda: not processes(folder)))
    assert list(folder.iterdir()) == []
