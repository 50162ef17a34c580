"""What every part of the engine works with."""

import time
from collections.abc import Callable
from typing import NamedTuple

from penny.config.loader import ConfigFile
from penny.providers.resolve.routes import Router
from penny.store.database import Database


def system_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class Workspace(NamedTuple):
    database: Database
    config: ConfigFile
    router: Router
    now_ms: Callable[[], int]
