"""The embedded model, with real child processes, the real 135M model and a mock hub on loopback."""

import asyncio
import importlib.metadata
import json
import os
import random
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path

import gguf as gguf_format
import httpx
import pytest
import uvloop

from penny.config.presets import STARTER_MODEL
from penny.errors import PennyError, Reason
from penny.paths import model_cache
from penny.providers.embedded.downloader import ABANDONED_AFTER_S
from penny.providers.embedded.header import MODEST_WINDOW_TOKENS
from penny.providers.embedded.models import KNOWN_MODELS, check_available, locate, needs_download
from penny.providers.embedded.releases import DIRECT_ANSWER
from penny.providers.embedded.runtime import LocalModels
from tests.support.home import program
from tests.support.hub import FIRST_PART_BYTES, Hub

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


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub({"q8/model.gguf": UNLOADABLE_GGUF}) as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.may_finish.set()
        hub.shutdown()


@pytest.fixture
def folder():
    # pytest's own folders can be too long for a socket path.
    with tempfile.TemporaryDirectory(prefix="penny") as name:
        yield Path(name)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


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


async def first_bytes(models):
    async for done_bytes, _ in models.watch(HUB_MODEL):
        if done_bytes:
            return
    pytest.fail("the download ended early")


async def until(condition):
    """For what another process does in its own time. The suite's timeout is the bound."""
    while not condition():
        await asyncio.sleep(0.01)


def processes(marker):
    """The living children whose arguments hold `marker`, each supervisor before its worker."""
    listing = subprocess.check_output([program("ps"), "-Aww", "-o", "pid=,pgid=,args="], text=True)
    rows = [line.split() for line in listing.splitlines() if "-m penny.providers." in line and str(marker) in line]
    return [int(row[0]) for row in sorted(rows, key=lambda row: row[0] != row[1])]


def stored(cache):
    return sorted(str(p.relative_to(cache)) for p in cache.rglob("*") if p.is_file() and p.suffix != ".lock")


def partial_file(cache):
    (path,) = (cache / ".staging").rglob("model.gguf")
    return path


def break_off(folder, cache):
    """Leave the first part of HUB_MODEL in the cache."""

    async def scenario(models):
        waiter = await start(use(models, HUB_MODEL))
        await first_part(models, cache)
        waiter.cancel()

    run(scenario, folder, cache)


async def first_part(models, cache):
    await first_bytes(models)
    await until(lambda: partial_file(cache).stat().st_size == FIRST_PART_BYTES)


def finish(hub, folder, cache):
    hub.may_finish.set()
    assert "could not load" in run(lambda models: failure(models, HUB_MODEL), folder, cache)
    assert locate(HUB_MODEL, cache).gguf.read_bytes() == hub.files["q8/model.gguf"]
    assert stored(cache) == [f"hub/{HUB_MODEL}"]


@contextmanager
def daemon(folder, cache, model):
    command = [sys.executable, "-c", DAEMON, folder, cache, model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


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


def test_callers_and_daemons_share_one_download(gguf, hub, folder, cache):
    hub.files["q8/model.gguf"] = gguf.read_bytes()
    size = gguf.stat().st_size
    (folder / "other").mkdir()

    async def scenario(models):
        leaver, stayer = await start(use(models, HUB_MODEL)), await start(use(models, HUB_MODEL))
        steps = models.watch(HUB_MODEL)
        assert await anext(steps) == (0, 0)
        await first_bytes(models)
        async with aclosing(LocalModels(folder / "other", cache)) as other_daemon:
            neighbour = await start(use(other_daemon, HUB_MODEL))
            await until(lambda: len(processes(cache)) == 4)
            leaver.cancel()
            await asyncio.wait([leaver])
            hub.may_finish.set()
            progress = [step async for step in steps]
            assert progress == sorted(progress)
            assert progress[-1] == (size, size)
            assert "Paris" in await stayer
            assert "Paris" in await neighbour

    run(scenario, folder, cache)
    assert hub.starts == [0]
    assert stored(cache) == [f"hub/{HUB_MODEL}"]


@pytest.mark.parametrize("cause", ["last waiter leaves", "daemon stops", "supervisor killed", "worker killed"])
def test_a_broken_off_download_resumes(cause, hub, folder, cache):
    async def scenario(models):
        waiter = await start(failure(models, HUB_MODEL))
        await first_part(models, cache)
        if cause == "last waiter leaves":
            waiter.cancel()
        elif cause == "daemon stops":
            await models.aclose()
            assert "shutting down" in await waiter
        else:
            victim = int(cause == "worker killed")
            os.kill(processes(cache)[victim], signal.SIGKILL)
            assert ["ended unexpectedly", "signal 9"][victim] in await waiter
        await until(lambda: not processes(cache))

    run(scenario, folder, cache)
    assert locate(HUB_MODEL, cache).needs_download
    finish(hub, folder, cache)
    assert hub.starts == [0, FIRST_PART_BYTES]


def test_a_download_resumes_after_the_hub_was_lost(hub, folder, cache):
    hub.goes_down_midway = True
    assert "Check the connection" in run(lambda models: failure(models, HUB_MODEL), folder, cache)
    hub.goes_down_midway, hub.refusal, hub.starts = False, None, []
    finish(hub, folder, cache)
    assert hub.starts == [FIRST_PART_BYTES]


def test_a_file_that_changed_meanwhile_starts_afresh(hub, folder, cache):
    break_off(folder, cache)
    hub.files["q8/model.gguf"] = UNLOADABLE_GGUF[:100] + b"new" + UNLOADABLE_GGUF[103:]
    finish(hub, folder, cache)
    assert hub.starts == [0, 0]


def test_a_hub_that_ignores_ranges_still_gives_the_right_file(hub, folder, cache):
    break_off(folder, cache)
    hub.honours_ranges = False
    finish(hub, folder, cache)


@pytest.mark.parametrize("size", [FIRST_PART_BYTES, len(UNLOADABLE_GGUF), len(UNLOADABLE_GGUF) + 1])
def test_a_damaged_partial_file_never_becomes_the_model(size, hub, folder, cache):
    break_off(folder, cache)
    partial_file(cache).write_bytes(b"GGUF".ljust(size))
    hub.may_finish.set()
    assert "arrived damaged" in run(lambda models: failure(models, HUB_MODEL), folder, cache)
    assert stored(cache) == []
    finish(hub, folder, cache)


def test_another_download_sweeps_a_partial_file_only_once_it_is_abandoned(hub, folder, cache):
    break_off(folder, cache)
    (lock,) = cache.glob(".staging/*.lock")
    run(lambda models: failure(models, "someone/tiny/other.gguf"), folder, cache)
    assert partial_file(cache).stat().st_size == FIRST_PART_BYTES
    os.utime(lock, (0, lock.stat().st_mtime - ABANDONED_AFTER_S - 1))
    assert "no such file" in run(lambda models: failure(models, "someone/tiny/other.gguf"), folder, cache)
    assert stored(cache) == []


def test_a_downloaded_model_with_a_small_window_answers_its_first_turn(gguf, hub, folder, cache):
    key = b"llama.context_length" + gguf_format.GGUFValueType.UINT32.to_bytes(4, "little")
    hub.files["q8/model.gguf"] = gguf.read_bytes().replace(
        key + (8192).to_bytes(4, "little"), key + (1024).to_bytes(4, "little"), 1
    )
    hub.may_finish.set()

    async def scenario(models):
        async with models.serve(HUB_MODEL, MODEST_WINDOW_TOKENS) as socket_path:
            assert (await chat(socket_path)).is_success
            assert (await chat(socket_path, "word " * 1100)).json()["error"]["n_ctx"] == 1024

    run(scenario, folder, cache)


def test_closing_ends_a_download_and_refuses_more(hub, folder, cache):
    async def scenario(models):
        waiter = await start(failure(models, HUB_MODEL))
        await models.aclose()
        assert "shutting down" in await waiter
        assert "shutting down" in await failure(models, HUB_MODEL)

    run(scenario, folder, cache)
    assert processes(cache) == []
    assert stored(cache) == []


def test_a_failed_load_is_explained_however_late_the_log_is_written(folder, cache, tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text(LATE_LOGGER)
    (tmp_path / "mine.gguf").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert '"the real cause"' in run(lambda models: failure(models, str(tmp_path / "mine.gguf")), folder, cache)


def test_every_shard_is_downloaded(hub, folder, cache):
    hub.files = {f"big-0000{number}-of-00002.gguf": b"GGUFjunk" for number in (1, 2)}
    hub.may_finish.set()
    message = run(lambda models: failure(models, "someone/tiny/big-00001-of-00002.gguf"), folder, cache)
    assert "only supports up to version" in message
    assert stored(cache) == [f"hub/someone/tiny/{name}" for name in hub.files]


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ((404, "RepoNotFound"), "no public repository someone/tiny"),
        ((403, "GatedRepo"), "Accept its terms"),
        ((500, ""), "Check the connection"),
        (None, "is not a GGUF file"),
    ],
)
def test_a_failed_download_says_what_to_do(refusal, advice, hub, folder, cache):
    hub.refusal, hub.files = refusal, {"q8/model.gguf": b"<html>"}
    hub.may_finish.set()
    assert advice in run(lambda models: failure(models, HUB_MODEL), folder, cache)
    assert stored(cache) == []


def test_an_unwritable_cache_is_named(hub, folder, cache):
    cache.touch()
    assert f"{cache} cannot be written" in run(lambda models: failure(models, HUB_MODEL), folder, cache)


def test_a_killed_daemon_takes_its_server_along(gguf, folder, cache):
    with daemon(folder, cache, gguf) as process:
        assert process.stdout.readline() == b"serving\n"
        # Stopped, it is as deaf as when native code holds the GIL.
        os.kill(processes(folder)[1], signal.SIGSTOP)
    asyncio.run(until(lambda: not processes(folder)))
    assert list(folder.iterdir()) == []


def test_a_killed_daemon_takes_its_download_along_and_the_next_resumes_it(hub, folder, cache):
    with daemon(folder, cache, HUB_MODEL):
        hub.part_sent.wait()
        asyncio.run(until(lambda: partial_file(cache).stat().st_size == FIRST_PART_BYTES))
    asyncio.run(until(lambda: not processes(cache)))
    finish(hub, folder, cache)
    assert hub.starts == [0, FIRST_PART_BYTES]
