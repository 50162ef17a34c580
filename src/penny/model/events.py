"""What a turn's followers are told: that it was accepted, each delta of its output, and its outcome.

Accepted and Outcome are stored as arrays, so a new field goes last and has a default.
"""

from enum import IntEnum

from msgspec import Struct

from penny.errors import NO_FIX, Fix
from penny.model.parts import Part

# Events are numbered from 1, which is Accepted.
FIRST_DELTA_SEQ = 2


class State(IntEnum):
    """The store and the RPC use these numbers."""

    RUNNING = 1
    COMPLETED = 2
    TRUNCATED = 3
    FAILED = 4
    STOPPED = 5
    INTERRUPTED = 6


class Notice(Struct, frozen=True):
    text: str
    fix: Fix = NO_FIX


class Accepted(Struct, frozen=True, array_like=True, kw_only=True):
    request_id: str
    conversation: str
    created_name: str = ""
    turn: int
    profile: str
    model: str
    hold_micros: int
    context_chars: int
    max_context_chars: int
    summarized_turns: int
    downloads_model: bool = False
    notices: tuple[str, ...] = ()
    notice_fixes: tuple[Fix, ...] = ()


class Ending(Struct, frozen=True, array_like=True):
    state: State
    # A stable word for programs, and the cause for people. Both are empty when it completed.
    reason: str = ""
    message: str = ""
    fix: Fix = NO_FIX


class Usage(Struct, frozen=True, array_like=True):
    # The whole prompt, and everything generated. The other three are parts of these.
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


class Outcome(Struct, frozen=True, array_like=True):
    """How a step or a whole turn ended, and what it cost. None is unknown."""

    ending: Ending
    usage: Usage | None = None
    cost_micros: int | None = None
    overrun: bool = False
    duration_ms: int | None = None


Event = Accepted | Part | Outcome

COMPLETED = Ending(State.COMPLETED)
STOPPED = Ending(State.STOPPED, "STOPPED", "the owner asked for it to end")
SHUT_DOWN = Ending(State.INTERRUPTED, "DAEMON_SHUTDOWN", "the daemon shut down before the answer ended")
CRASHED = Ending(State.INTERRUPTED, "DAEMON_DIED", "the daemon died before the answer ended")


def failed(reason: str, message: str, fix: Fix = NO_FIX) -> Ending:
    return Ending(State.FAILED, reason, message, fix)
