"""Checks an answer against its schema without holding up the daemon.

A regular expression or a recursive reference can take hours, and a thread cannot be stopped. So a schema that has
either is checked in a child process, which is this module.
"""

import asyncio
import json
import re
import signal
import sys
from subprocess import DEVNULL, PIPE
from typing import Any

from penny.core.events import Ending, failed
from penny.core.structured import judge_answer

DEADLINE_S = 5


async def judge(schema: dict[str, Any], answer: str) -> Ending:
    if not re.search(r'"(pattern|\$\w*[Rr]ef")', json.dumps(schema)):
        return await asyncio.to_thread(judge_answer, schema, answer)
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    )
    verdict, _ = await child.communicate(json.dumps([schema, answer]).encode())
    if child.returncode:
        return failed("SCHEMA_MISMATCH", f"the answer could not be checked in {DEADLINE_S} s. Simplify the schema")
    return Ending(*json.loads(verdict))


if __name__ == "__main__":
    signal.alarm(DEADLINE_S)  # It ends this process even if the daemon is gone.
    print(json.dumps(judge_answer(*json.load(sys.stdin))))
