"""A mock hub on loopback, and folders for the embedded model."""

import tempfile
import threading
from pathlib import Path

import pytest

from tests.support.embedded import UNLOADABLE_GGUF
from tests.support.hub import Hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub({"q8/model.gguf": UNLOADABLE_GGUF}) as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.may_finish.set()
        hub.shutdown()


@pytest.fixture
def folder():
    # pytest's own folders can be too long for a socket path.
    with tempfile.TemporaryDirectory(prefix="penny") as name:
        yield Path(name)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"
