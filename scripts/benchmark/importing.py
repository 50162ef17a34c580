"""A 200 MB ChatGPT export, imported while a turn streams."""

import json
import resource
from pathlib import Path

from scripts.benchmark import harness, stores
from scripts.benchmark.harness import heading, row
from tests.support.exports import chatgpt

EXPORT_BYTES = 200_000_000
# Real exports carry more of this than of text.
_METADATA = {"model_slug": "gpt-4o", "finish_details": {"type": "stop"}, "citations": [], "request_id": "0" * 300}


def _write_export(path: Path) -> None:
    writer = stores.Writer(3)
    with path.open("w") as file:
        file.write("[")
        while file.tell() < EXPORT_BYTES:
            chat = chatgpt(str(file.tell()), *(writer.text(count) + " 😀" for count in (25, 250) * 12))
            for node in filter(lambda node: node["message"], chat["mapping"].values()):
                node["message"]["metadata"] = _METADATA
            file.write("," * (file.tell() > 1) + json.dumps(chat, ensure_ascii=False))
        file.write("]")


def run() -> None:
    with harness.serve_module("mock") as mock, harness.penny_home(mock.url) as home:
        _write_export(path := home.scratch / "conversations.json")
        heading("200 MB export", "Seconds", "Client peak MiB", "Daemon peak MiB", "Stream delay p99 ms", "Worst ms")
        for name in ("First import", "Again"):
            with harness.stream_meanwhile(home) as delays:
                importing = home.popen("import", str(path))
                seconds = harness.milliseconds(importing.communicate) / 1000
            assert importing.returncode == 0
            client_mib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
            daemon_mib = harness.memory_mib(home.daemon.pid, "VmHWM")
            row(name, seconds, client_mib, daemon_mib, harness.percentile(delays, 99), max(delays))
