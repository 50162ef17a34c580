"""Child process: `python -m penny.providers.embedded.server GGUF WINDOW_TOKENS SOCKET` serves one model."""

import http.client
import json
import os
import re
import socket
import sys
import tempfile
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from penny.errors import PennyError, Reason
from penny.providers.embedded.header import chat_template_of_file
from penny.providers.embedded.models import family_of
from penny.providers.embedded.releases import DIRECT_ANSWER, Sampling
from penny.providers.embedded.supervisor import Reporter, supervise

# Generation is bound by memory bandwidth, which about this many threads use up.
_MAX_THREADS = 8
_LOG_ERRORS_ONLY = 1
_STDERR = 2
_LOG_WAIT_S = 10
_LOG_HEAD_BYTES = 2**16
# For a file of the user's own, unless its header names its sampling. llama.cpp's 0.8 derails a small model.
_CAREFUL_SAMPLING = Sampling(temperature=0.2, top_p=0.9)


def serve(gguf: Path, window_tokens: int, socket_path: Path, reporter: Reporter) -> None:
    _server = _load(gguf, window_tokens, socket_path)  # It serves for as long as it is referenced.
    socket_path.chmod(0o600)
    # llama.cpp silently cuts the window down to the one that the model was trained for.
    if (granted_tokens := _granted_window(socket_path)) < window_tokens:
        raise PennyError(
            Reason.MODEL_UNAVAILABLE,
            f"its window is {granted_tokens} tokens, and the profile needs {window_tokens}. "
            "Lower the profile's context_tokens, or remove it.",
        )
    reporter.ready()
    threading.Event().wait()


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except BlockingIOError:
            return True  # Its backlog is full.
        except OSError:
            return False
    return True


def remove_if_stale(path: Path) -> None:
    # A new daemon's server may have taken the name over.
    if path.is_socket() and not is_listening(path):
        path.unlink(missing_ok=True)


def _load(gguf: Path, window_tokens: int, socket_path: Path) -> object:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(gguf)
    params.hostnames = [str(socket_path)]  # The `.sock` suffix is what selects a Unix socket.
    params.n_ctx = window_tokens
    params.n_parallel = 1  # Slots would divide the window between them; with one, requests queue.
    params.ctx_shift = False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _thread_count()
    params.cache_ram_mib = 0  # Otherwise up to 8 GiB of earlier prompts stay in memory.
    params.offline = True
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = _LOG_ERRORS_ONLY
    family = family_of(gguf)
    params.sampling.temp, params.sampling.top_p = family.sampling if family else _CAREFUL_SAMPLING
    if family:  # Done here and not in the conversion, so that it reaches a file converted earlier.
        params.chat_template = chat_template_of_file(gguf).replace(family.stock_system_text, DIRECT_ANSWER)

    # Only llama.cpp's log says why a load failed. It is safe to quote, for no prompt has been sent yet.
    discarded = os.dup(_STDERR)
    with tempfile.TemporaryFile() as load_log:
        os.dup2(load_log.fileno(), _STDERR)
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            cause = _first_error(load_log.fileno()) or error
            raise PennyError(
                Reason.MODEL_UNAVAILABLE,
                f'llama.cpp says "{cause}". Check that {gguf} is a whole GGUF chat '
                "model that fits in memory. If Penny downloaded it, delete it to download it again.",
            ) from error
        finally:
            os.dup2(discarded, _STDERR)
            os.close(discarded)


def _first_error(log: int) -> str | None:
    """A thread of llama.cpp's writes the log, in order but in its own time, and Python is given no way to flush it."""
    deadline = time.monotonic() + _LOG_WAIT_S
    while time.monotonic() < deadline:
        # That thread shares the descriptor's position, which pread leaves alone.
        text = os.pread(log, _LOG_HEAD_BYTES, 0).decode(errors="replace")
        if logged := re.search(r" E (?:[\w ]+: )?(.{1,300}).*\n", text):
            return logged[1]
        time.sleep(0.01)
    return None


def _thread_count() -> int:
    """Half the processors. The threads wait for each other, so one without a free core stalls them all."""
    processors = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(processors // 2, _MAX_THREADS))


def _granted_window(socket_path: Path) -> int:
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(socket_path))
        connection.request("GET", "/props")
        return int(json.load(connection.getresponse())["default_generation_settings"]["n_ctx"])


def main() -> None:
    gguf, window_tokens, socket_path = Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    supervise(partial(serve, gguf, window_tokens, socket_path), partial(remove_if_stale, socket_path))


if __name__ == "__main__":
    main()
