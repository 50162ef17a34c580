"""Sets up llm, aichat and LiteLLM in a scratch folder, pointed at a mock on loopback. Each must be on PATH."""

import json
import os
import socket
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

LITELLM_KEY = "sk-benchmark-only-0123456789"
_OFFLINE = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES".split()


def versions() -> str:
    outputs = (
        subprocess.run([name, "--version"], capture_output=True, text=True, env=_offline())
        for name in ("llm", "aichat", "litellm")
    )
    return "; ".join(done.stdout.strip().splitlines()[-1] for done in outputs)


def configure_clis(folder: Path, url: str, earlier: list[tuple[str, str]]) -> dict[str, str]:
    """The environment to run them in. Each has a conversation `long`, of the earlier turns."""
    (folder / "sessions").mkdir(parents=True)
    environment = os.environ | {"LLM_USER_PATH": str(folder), "AICHAT_CONFIG_DIR": str(folder)}
    # JSON is YAML.
    (folder / "extra-openai-models.yaml").write_text(
        json.dumps([{"model_id": "mock", "model_name": "mock", "api_base": url}])
    )
    client = {"type": "openai-compatible", "name": "m", "api_base": url, "models": [{"name": "mock"}]}
    (folder / "config.yaml").write_text(
        json.dumps({"model": "m:mock", "save": True, "compress_threshold": 0, "clients": [client]})
    )
    if earlier:
        messages = [
            {"role": role, "content": text}
            for turn in earlier
            for role, text in zip(("user", "assistant"), turn, strict=True)
        ]
        (folder / "sessions/long.yaml").write_text(json.dumps({"model": "m:mock", "messages": messages}))
        subprocess.run(
            ["llm", "-m", "mock", "hi"], env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        with closing(sqlite3.connect(folder / "logs.db")) as db, db:
            # In its older tables, from which its first follow-up moves them.
            db.execute("INSERT INTO conversations (id, name, model) VALUES ('long', 'long', 'mock')")
            db.executemany(
                "INSERT INTO responses (id, model, prompt, response, conversation_id, options_json) "
                "VALUES (?, 'mock', ?, ?, 'long', '{}')",
                [(f"{number:026}", *turn) for number, turn in enumerate(earlier)],
            )
    return environment


@contextmanager
def litellm(folder: Path, url: str) -> Iterator[tuple[int, int, float]]:
    """Its port, its pid, and the milliseconds that it took to start."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    model = {"model_name": "mock", "litellm_params": {"model": "openai/mock", "api_base": url, "api_key": "none"}}
    (config := folder / "litellm.yaml").write_text(
        json.dumps({"model_list": [model], "general_settings": {"master_key": LITELLM_KEY}})
    )
    command = ["litellm", "--config", str(config), "--host", "127.0.0.1", "--port", str(port)]
    began = time.perf_counter()
    with subprocess.Popen(command, env=_offline(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as proxy:
        try:
            while not _accepts(port):
                assert proxy.poll() is None, "LiteLLM did not start"
                time.sleep(0.01)
            yield port, proxy.pid, (time.perf_counter() - began) * 1000
        finally:
            proxy.kill()


def _offline() -> dict[str, str]:
    switches = {f"LITELLM_LOCAL_{name}": "True" for name in _OFFLINE}
    return os.environ | switches | {"AWS_EC2_METADATA_DISABLED": "True", "LITELLM_TELEMETRY": "False"}


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
