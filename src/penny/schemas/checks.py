"""Checks a JSON Schema, and an answer against it, without holding up the daemon.

A small schema can take hours, and a thread cannot be stopped, so every check runs in one of two worker processes.
The first gives each check a moment. One that needs longer starts again in the second, so quick checks never wait
for slow ones to end.
"""

from contextlib import suppress
from typing import Any

from penny.errors import PennyError, Reason
from penny.limits import MAX_SCHEMA_CHARS
from penny.model.events import COMPLETED, Ending, failed
from penny.workers.parent import Worker, WorkerDied

QUICK_CPU_S = 0.25
MAX_CPU_S = 5

_quick, _slow = (Worker(f"{__package__}.validator", cpu_s) for cpu_s in (QUICK_CPU_S, MAX_CPU_S))


async def check_schema(text: str) -> None:
    """Refused now, a schema that cannot work costs nothing; found later, it would waste the answer."""
    if len(text) > MAX_SCHEMA_CHARS:
        problem = f"it has {len(text)} characters, and the limit is {MAX_SCHEMA_CHARS}"
    else:
        problem = await _find_problem("schema", text)
    if problem:
        raise PennyError(Reason.INVALID_INPUT, f"the JSON Schema is not valid: {problem}.", field="json_schema")


async def judge_answer(schema: dict[str, Any], answer: str) -> Ending:
    problem = await _find_problem("answer", schema, answer)
    return failed("SCHEMA_MISMATCH", problem) if problem else COMPLETED


async def _find_problem(*job: object) -> str:
    with suppress(WorkerDied, OSError):
        return str(await _quick.ask(*job))
    try:
        return str(await _slow.ask(*job))
    except WorkerDied:
        return f"the check needs more than {MAX_CPU_S} s of CPU time, or too much memory. Simplify the schema"
    except OSError as error:
        raise PennyError(Reason.INTERNAL, f"cannot start the process that checks schemas: {error.strerror}.") from None
