"""What turns, and the management of them, work with."""

import time
from collections.abc import Callable
from typing import NamedTuple

from penny.config.keyfolder import KeyFolder
from penny.config.loader import ConfigFile
from penny.providers.servers import Providers
from penny.store.database import Database
from penny.store.index import Indexer


def system_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class Resources(NamedTuple):
    database: Database
    indexer: Indexer
    config: ConfigFile
    keys: KeyFolder
    providers: Providers
    now_ms: Callable[[], int]
