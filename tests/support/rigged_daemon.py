"""The real daemon with the faults named on its command line, so that none of them lives in the product."""

import asyncio
import os
import sqlite3
import sys
from datetime import datetime
from functools import partial
from pathlib import Path

from penny.daemon.main import run

SCRATCH = Path(os.environ["PENNY_HOME"]).parent


def clock():
    return lambda: int(datetime.fromisoformat((SCRATCH / "clock").read_text()).timestamp() * 1000)


def deliver_before_commit():
    """Breaks the second promise on purpose, to show that the crash campaign notices."""
    from penny.store import turns
    from penny.turns.journal import Journal

    async def write_behind(journal, group):
        numbered = []
        for running, deltas in group.items():
            key, first_seq = running.progress.turn.key, running.feed.last_seq + 1
            numbered += [(key, seq, delta) for seq, delta in enumerate(deltas, first_seq)]
            running.feed.publish(deltas)
        await asyncio.sleep(0.02)
        await journal._resources.database.write(partial(turns.append_deltas, deltas=numbered))

    Journal._write_deltas = lambda journal, group: asyncio.create_task(write_behind(journal, group))


def buggy_decoder():
    """A bug whose exception quotes the provider's text."""
    from penny.providers.wire.openai_chat import ChatDecoder

    feed = ChatDecoder.feed

    def feed_or_crash(decoder, payload):
        if b"CRASH" in payload:
            raise KeyError(payload)
        feed(decoder, payload)

    ChatDecoder.feed = feed_or_crash


def _in_fork(fault):
    from penny.manage import forking

    go_on = forking._go_on
    forking._go_on = lambda request, copy, *rest: fault() if copy.turn_count else go_on(request, copy, *rest)


def die_in_fork():
    _in_fork(lambda: os._exit(9))


def fail_in_fork():
    def fail():
        raise sqlite3.OperationalError("database or disk is full")

    _in_fork(fail)


def die_writing_ahead():
    from penny.store import parts

    parts.claim = lambda db, key: os._exit(9)


def next_migration():
    """The store's next version, as a later release would have it."""
    from penny.store import versions

    versions.MIGRATIONS.append(SCRATCH / "next.sql")


if __name__ == "__main__":
    rigs = {name: globals()[name]() for name in sys.argv[1:]}
    del sys.argv[1:]
    run(rigs.get("clock"))
