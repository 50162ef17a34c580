"""The rigged daemon, killed as it is about to run its Nth SQL statement: `dying_daemon N RIG...`.

It lists the statements in `statements`, beside its home. With an N of 0 it lives.
"""

import os
import runpy
import signal
import sqlite3
import sys
from itertools import count
from pathlib import Path

fatal = int(sys.argv.pop(1))
numbers = count(1)
listing = (Path(os.environ["PENNY_HOME"]).parent / "statements").open("w", buffering=1)
connect = sqlite3.connect


def note_or_die(statement):
    if next(numbers) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    listing.write(f"{statement.strip()[:80]!a}\n")


def connect_traced(*arguments, **options):
    db = connect(*arguments, **options)
    db.execute("PRAGMA cache_size = 1")  # So that uncommitted pages reach the disk, as a large store's do.
    db.set_trace_callback(note_or_die)
    return db


sqlite3.connect = connect_traced
runpy.run_module("tests.support.rigged_daemon", run_name="__main__")
