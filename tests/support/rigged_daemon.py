"""The real daemon with the faults named on its command line, so that none of them lives in the product."""

import os
import sys
from datetime import datetime
from pathlib import Path

from penny.daemon.main import run

SCRATCH = Path(os.environ["PENNY_HOME"]).parent


def clock():
    return lambda: int(datetime.fromisoformat((SCRATCH / "clock").read_text()).timestamp() * 1000)


if __name__ == "__main__":
    rigs = {name: globals()[name]() for name in sys.argv[1:]}
    del sys.argv[1:]
    run(rigs.get("clock"))
