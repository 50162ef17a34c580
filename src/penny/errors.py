"""The one error that Penny raises on purpose, and the stable reasons that it carries."""

from enum import StrEnum
from typing import Literal, NamedTuple, cast, get_args

ERROR_DOMAIN = "penny"


class Reason(StrEnum):
    """Sent as `google.rpc.ErrorInfo.reason`. Each has a gRPC status code and an exit code."""

    status: str
    exit_code: int

    def __new__(cls, name: str, status: str, exit_code: int) -> "Reason":
        reason = str.__new__(cls, name)
        reason._value_, reason.status, reason.exit_code = name, status, exit_code
        return reason

    REQUEST_CONFLICT = "REQUEST_CONFLICT", "ALREADY_EXISTS", 4
    BUDGET_EXCEEDED = "BUDGET_EXCEEDED", "RESOURCE_EXHAUSTED", 3
    TOO_MANY_TURNS = "TOO_MANY_TURNS", "RESOURCE_EXHAUSTED", 3
    CONFIG_INVALID = "CONFIG_INVALID", "FAILED_PRECONDITION", 2
    PROFILE_UNKNOWN = "PROFILE_UNKNOWN", "FAILED_PRECONDITION", 3
    PROFILE_DISABLED = "PROFILE_DISABLED", "FAILED_PRECONDITION", 3
    PRICE_UNKNOWN = "PRICE_UNKNOWN", "FAILED_PRECONDITION", 3
    KEY_UNAVAILABLE = "KEY_UNAVAILABLE", "FAILED_PRECONDITION", 3
    MODEL_UNAVAILABLE = "MODEL_UNAVAILABLE", "FAILED_PRECONDITION", 3
    CONVERSATION_BUSY = "CONVERSATION_BUSY", "ABORTED", 3
    INVALID_INPUT = "INVALID_INPUT", "INVALID_ARGUMENT", 2
    INPUT_TOO_LARGE = "INPUT_TOO_LARGE", "INVALID_ARGUMENT", 3
    BAD_CURSOR = "BAD_CURSOR", "OUT_OF_RANGE", 2
    NOT_FOUND = "NOT_FOUND", "NOT_FOUND", 3
    SHUTTING_DOWN = "SHUTTING_DOWN", "UNAVAILABLE", 7
    DAEMON_UNREACHABLE = "DAEMON_UNREACHABLE", "UNAVAILABLE", 7
    STORE_FAULT = "STORE_FAULT", "INTERNAL", 1
    INTERNAL = "INTERNAL", "INTERNAL", 1


# Turns are stored with these, so none is ever renamed or removed.
Remedy = Literal[
    "",
    "add_provider",
    "ask_again",
    "choose_default_profile",
    "choose_profile",
    "enable_profile",
    "follow_or_stop",
    "list_conversations",
    "list_holds",
    "list_keys",
    "list_models",
    "list_pins",
    "list_profiles",
    "list_turns",
    "make_backup",
    "raise_limit",
    "read_log",
    "remove_key",
    "remove_pin",
    "replace_profile",
    "replay",
    "resolve_holds",
    "restart_daemon",
    "restore",
    "set_key",
    "set_key_or_restart",
    "set_or_remove_key",
    "show_budget",
    "show_status",
]


class Fix(NamedTuple):
    """What a message tells the owner to do, so that each client can add its own way of doing it."""

    action: Remedy = ""
    # The profile's name or the request's id, if the action needs one.
    target: str = ""


NO_FIX = Fix()


def known_fix(action: str, target: str) -> Fix:
    """An export, or a daemon, from a later release may name other actions."""
    return Fix(cast(Remedy, action), target) if action in get_args(Remedy) else NO_FIX


class PennyError(Exception):
    """`message` names the cause and the fix in words that suit any client; programs use the rest."""

    def __init__(self, reason: Reason, message: str, fix: Fix = NO_FIX, /, **details: object) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.fix = fix
        self.details = {name: str(value) for name, value in details.items()}
