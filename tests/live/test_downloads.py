"""Model downloads, with real child processes and a mock hub on loopback."""

import asyncio
import os
import signal
from contextlib import aclosing

import gguf as gguf_format
import pytest

from penny.providers.embedded.downloader import ABANDONED_AFTER_S
from penny.providers.embedded.header import MODEST_WINDOW_TOKENS
from penny.providers.embedded.models import locate
from penny.providers.embedded.runtime import LocalModels
from tests.support.embedded import (
    HUB_MODEL,
    UNLOADABLE_GGUF,
    chat,
    daemon,
    failure,
    processes,
    run,
    start,
    until,
    use,
)
from tests.support.hub import FIRST_PART_BYTES


async def first_bytes(models):
    async for done_bytes, _ in models.watch(HUB_MODEL):
        if done_bytes:
            return
    pytest.fail("the download ended early")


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


def test_a_killed_daemon_takes_its_download_along_and_the_next_resumes_it(hub, folder, cache):
    with daemon(folder, cache, HUB_MODEL):
        hub.part_sent.wait()
        asyncio.run(until(lambda: partial_file(cache).stat().st_size == FIRST_PART_BYTES))
    asyncio.run(until(lambda: not processes(cache)))
    finish(hub, folder, cache)
    assert hub.starts == [0, FIRST_PART_BYTES]
