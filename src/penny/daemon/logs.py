"""One line for each event on standard error, with no prompt, answer or key in it."""

import contextlib
import logging
import os
import traceback
from collections.abc import MutableMapping
from typing import Any

import structlog

from penny.errors import PennyError, Reason

_SYSLOG_PRIORITIES = {"error": 3, "warning": 4, "info": 6}

_Fields = MutableMapping[str, Any]


class _StandardError:
    def _write(self, line: str) -> None:
        # A full disk must not take a turn down with the log.
        with contextlib.suppress(OSError):
            os.write(2, f"{line}\n".encode(errors="replace"))

    info = warning = error = _write


class _LibraryRecords(logging.Handler):
    """Libraries put arguments into their messages, so only the unformatted text is kept."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        structlog.get_logger().error(str(record.msg).partition("\n")[0][:200], library=record.name, exc_info=error)


def configure_logging() -> None:
    render = structlog.processors.LogfmtRenderer(key_order=["time", "level", "event"], drop_missing=True)
    processors: list[Any] = [structlog.contextvars.merge_contextvars, _describe_exception]
    if _is_journal():
        # The journal stamps lines itself, and reads the level from this prefix.
        processors.append(lambda logger, level, fields: f"<{_SYSLOG_PRIORITIES[level]}>{render(logger, level, fields)}")
    else:
        processors += [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="time"),
            render,
        ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _StandardError(),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.ERROR, handlers=[_LibraryRecords()])


def _is_journal() -> bool:
    """The variable is inherited, so it counts only if it names our own standard error."""
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _describe_exception(_: object, __: str, fields: _Fields) -> _Fields:
    """The type and the place. An exception's message may quote anything, so only store faults keep theirs."""
    if error := fields.pop("exc_info", None):
        is_store_fault = isinstance(error, PennyError) and error.reason == Reason.STORE_FAULT
        fields["error"] = error.message if is_store_fault else type(error).__name__
        frames = traceback.extract_tb(error.__traceback__)[-6:]
        fields["at"] = " > ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames)
    return fields
