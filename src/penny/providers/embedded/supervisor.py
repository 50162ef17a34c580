"""The child's side of the link to the daemon: do one job, report on it, and never outlive the daemon.

The daemon holds the child's standard input open, so end of file there means "stop", whether the daemon asked
or was killed. A thread cannot be trusted to notice, because llama.cpp holds the GIL while it loads a model.
So the job runs in a forked worker, and this small process waits, kills it, and tidies up after it.

Reports go to standard output, one JSON object a line: `progress`, `ready` or `error` with its `fix`.
"""

import json
import multiprocessing
import multiprocessing.connection
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from penny.errors import NO_FIX, Fix, PennyError

_STDIN, _STDOUT, _STDERR = 0, 1, 2


class Reporter:
    def __init__(self) -> None:
        # Takes standard output for itself, so that nothing a library prints can pass for a report.
        self._descriptor = os.dup(_STDOUT)
        os.dup2(_STDERR, _STDOUT)

    def progress(self, done_bytes: int, total_bytes: int) -> None:
        self._send(progress=[done_bytes, total_bytes])

    def ready(self) -> None:
        self._send(ready=True)

    def error(self, message: str, fix: Fix = NO_FIX) -> None:
        self._send(error=message, fix=fix)

    def _send(self, **report: object) -> None:
        with suppress(ConnectionError):  # The daemon has gone, and the supervisor is about to act on that.
            os.write(self._descriptor, json.dumps(report).encode() + b"\n")


def supervise(job: Callable[[Reporter], None], tidy_up: Callable[[], None]) -> None:
    os.umask(0o077)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold the conversation.
    reporter = Reporter()
    worker = multiprocessing.get_context("fork").Process(target=_work, args=(job, reporter))
    worker.start()
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        if _STDIN not in multiprocessing.connection.wait([_STDIN, worker.sentinel]):
            worker.join()
            if worker.exitcode is not None and worker.exitcode < 0:
                reporter.error(*_explain_signal(-worker.exitcode))
    finally:
        worker.kill()
        worker.join()
        tidy_up()


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


def _work(job: Callable[[Reporter], None], reporter: Reporter) -> None:
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    try:
        job(reporter)
    except PennyError as error:
        reporter.error(error.message, error.fix)
    except ImportError as error:
        reporter.error(f"{first_line(error)}. Reinstall Penny with its `local` extra.")
    except Exception as error:
        reporter.error(f"{first_line(error)}. Fix that and ask again.")
    os._exit(0)  # A library's threads must not keep a finished worker alive.


def _exit_with_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    os._exit(1)


def _explain_signal(number: int) -> tuple[str, Fix]:
    if number == signal.SIGILL:
        return "this processor lacks instructions that xllamacpp needs. Use a provider instead.", Fix("add_provider")
    return (
        f"its process was ended by signal {number} ({signal.strsignal(number)}), perhaps for lack of memory. "
        "Free some memory, or choose a smaller model.",
        NO_FIX,
    )
