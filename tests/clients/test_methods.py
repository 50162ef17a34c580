"""The typed methods, on both clients."""

import asyncio
import inspect
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from penny.client import Client, Reason, calls, methods
from penny.client.aio import AsyncClient
from penny.v1 import assistant_pb2 as pb
from tests.support.home import ROOT, refusal
from tests.support.provider import answer

METHODS = {name: each for name, each in vars(methods.Methods).items() if isinstance(each, methods.Method)}
RPCS = list(pb.DESCRIPTOR.services_by_name["Assistant"].methods)


@pytest.fixture(params=["blocking", "asyncio"])
def use(request, penny):
    """Runs an action on a client, and gives its message, or a list of what it iterates."""

    def blocking(action):
        with Client(penny.paths.socket) as client:
            result = action(client)
            return list(result) if hasattr(result, "__iter__") else result

    async def on_asyncio(action):
        async with AsyncClient(penny.paths.socket) as client:
            result = action(client)
            return await result if inspect.isawaitable(result) else [each async for each in result]

    return blocking if request.param == "blocking" else lambda action: asyncio.run(on_asyncio(action))


@pytest.mark.parametrize("rpc", RPCS, ids=lambda rpc: rpc.name)
def test_each_rpc_has_one_method_of_the_right_kind(rpc):
    def request_of(name):
        return METHODS[name].request("id") if name in ("replay", "stop") else METHODS[name].request()

    found = [method for name, method in METHODS.items() if request_of(name).DESCRIPTOR is rpc.input_type]
    assert len(found) == 1, f"add {rpc.name} to penny.client.methods.Methods"
    assert rpc.input_type.name == f"{rpc.name}Request", "the client finds an RPC by its request's name"
    assert found[0].response.DESCRIPTOR is rpc.output_type
    assert isinstance(found[0], methods.Stream | methods.Events) == rpc.server_streaming
    if "next_page_token" in rpc.output_type.fields_by_name:
        assert isinstance(found[0], methods.Listed | methods.Report)


def test_the_manual_lists_each_method():
    table = (ROOT / "docs/rpc.md").read_text().partition("| Methods |")[2].partition("\n\n")[0]
    cells = " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))
    assert set(re.findall(r"\w+", cells)) == METHODS.keys()


def test_a_list_gives_the_items_of_all_its_pages(penny, use):
    for name in "abc":
        penny.ask(conversation=name)
    assert [each.name for each in use(lambda client: client.conversations(page_size=2))] == ["c", "b", "a"]
    assert len(use(lambda client: client.conversations(page_size=2).first_page()).conversations) == 2
    assert [len(page.conversations) for page in use(lambda client: client.conversations().pages(limit=2))] == [2]
    assert "test" in [each.name for each in use(lambda client: client.profiles(names_only=True))]


def test_a_limit_counts_items_when_pages_end_early(penny, use):
    penny.configure(max_context_chars=1_000_000, input_price=0, output_price=0)
    for _ in range(4):
        penny.ask("word " * 60_000, conversation="long")
    pages = use(lambda client: client.turns(conversation="long").pages(limit=3))
    assert len(pages) > 1
    assert [turn.number for page in pages for turn in page.turns] == [1, 2, 3]


def test_reports_come_merged(penny, provider, use):
    provider.script(*(answer("a", tokens=None) for _ in range(3)))
    for name in "abc":
        penny.ask(request_id=name)
    budget = use(lambda client: client.budget(page_size=2))
    assert [hold.request_id for hold in budget.unresolved_holds] == ["a", "b", "c"]
    assert budget.next_page_token == ""
    usage = use(lambda client: client.usage(group_by="conversation", page_size=1))
    assert len(usage.rows) == 3
    assert usage.total.turns == 3


def test_streams(penny, use):
    penny.ask(request_id="a")
    copy = penny.scratch / "copy.db"
    copy.write_bytes(b"".join(piece.data for piece in use(lambda client: client.backup())))
    with closing(sqlite3.connect(copy)) as db:
        assert db.execute("SELECT count(*) FROM turns").fetchone()[0] == 1
    assert use(lambda client: client.watch_download(request_id="a")) == []


def test_a_refusal_is_raised_by_each_kind(use):
    assert refusal(use, lambda client: client.rename(conversation="none", name="a")).reason == Reason.NOT_FOUND
    assert refusal(use, lambda client: client.turns(conversation="none")).reason == Reason.NOT_FOUND
    assert refusal(use, lambda client: client.usage(since="never")).reason == Reason.INVALID_INPUT
    assert refusal(use, lambda client: client.replay("none")).reason == Reason.NOT_FOUND


def test_requests_built_by_hand(penny, use):
    penny.ask()
    penny.ask()
    assert use(lambda client: client.call(pb.GetStatusRequest(), pb.Status)).pid == penny.daemon.pid
    request = pb.ListConversationsRequest(page_size=1)
    assert len(use(lambda client: client.pages(request, pb.ListConversationsResponse))) == 2


def test_attachments_are_not_sent_to_a_daemon_that_may_drop_them(provider, use, monkeypatch):
    monkeypatch.setattr(calls, "__version__", "99.0")
    attachments = [pb.Attachment(name="a.txt", text="a")]
    with pytest.warns(UserWarning, match="99.0"):
        error = refusal(use, lambda client: client.submit(text="hi", attachments=attachments))
    assert "penny daemon stop" in error.message
    assert provider.calls == []


def test_the_blocking_client_works_inside_an_event_loop(shared):
    async def main():
        return shared.ask().text

    assert asyncio.run(main()) == "Hello there."


TYPED = """
from collections.abc import AsyncIterator, Iterator
from typing import assert_type

from penny.client import Client
from penny.client.aio import AsyncClient
from penny.v1 import assistant_pb2 as pb

async def check(penny: Client, aio: AsyncClient) -> None:
    assert_type(penny.fork(conversation="a", turn=1), pb.Conversation)
    assert_type(await aio.fork(conversation="a"), pb.Conversation)
    assert_type(penny.budget(), pb.Budget)
    assert_type(await aio.budget(), pb.Budget)
    assert_type(list(penny.search(query="a")), list[pb.SearchHit])
    assert_type([each async for each in aio.prompts()], list[str])
    assert_type(penny.turns().first_page(), pb.ListTurnsResponse)
    assert_type(penny.backup(), Iterator[pb.BackupPiece])
    assert_type(aio.backup(), AsyncIterator[pb.BackupPiece])
    assert_type([each async for each in aio.replay("a", 1)], list[pb.Event])
    # Strict mode fails on an ignore that is not needed.
    penny.fork(turn="one")  # type: ignore[arg-type]
    aio.submit(txet="hi")  # type: ignore[call-arg]
"""


def test_mypy_knows_the_fields_and_results(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", tmp_path / "typed.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
