"""What Penny reads from a GGUF file's header: the window that it gets by default, and its chat template.

The daemon needs the window to admit a turn. The gguf package would bring in numpy and take seconds over the
vocabulary, whereas the few numbers wanted come before it.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

# For a file that cannot be read, or has yet to be downloaded. The memory bound never cuts a window below this.
MODEST_WINDOW_TOKENS = 8192
# llama.cpp takes the whole window's attention cache as it loads, at two bytes a value.
MAX_CACHE_BYTES = 2 * 2**30

_NUMBER_FORMATS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MAX_LENGTH = 2**24
_DAMAGE = (OSError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError, struct.error)


def chat_template_of_file(gguf: Path) -> str:
    """Empty if the file has none, or cannot be read."""
    with suppress(*_DAMAGE), gguf.open("rb") as file:
        for key, kind in _keys(file):
            value = _read_value(file, kind)
            if key == "tokenizer.chat_template":
                return str(value)
    return ""


def window_of_file(gguf: Path) -> int:
    try:
        status = gguf.stat()
        return _window(gguf, (status.st_ino, status.st_size, status.st_mtime_ns))
    except _DAMAGE:
        return MODEST_WINDOW_TOKENS  # Loading it will fail too, and llama.cpp says why.


@lru_cache(maxsize=32)
def _window(gguf: Path, _version: object) -> int:
    with os.fdopen(os.open(gguf, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # A named pipe must not block.
        network = _read_network(file)
    trained_tokens = int(network["context_length"])
    if trained_tokens <= MODEST_WINDOW_TOKENS:
        return trained_tokens if trained_tokens > 0 else MODEST_WINDOW_TOKENS
    affordable_tokens = MAX_CACHE_BYTES // _cache_bytes_per_token(network) // 1024 * 1024
    return min(trained_tokens, max(affordable_tokens, MODEST_WINDOW_TOKENS))


def _cache_bytes_per_token(network: dict[str, Any]) -> int:
    def per_layer(heads: int | list[int]) -> list[int]:
        return heads if isinstance(heads, list) else [heads] * min(network["block_count"], _MAX_LENGTH)

    heads = network["attention.head_count"]
    head_size = network["embedding_length"] // max(per_layer(heads))
    values_per_head = network.get("attention.key_length", head_size) + network.get("attention.value_length", head_size)
    return int(2 * values_per_head * sum(per_layer(network.get("attention.head_count_kv", heads))))


def _read_network(file: BinaryIO) -> dict[str, Any]:
    """The keys that start with the architecture's name, without it."""
    values: dict[str, Any] = {}
    for key, kind in _keys(file):
        if key == "tokenizer.ggml.tokens" and f"{values.get('general.architecture')}.context_length" in values:
            break
        values[key] = _read_value(file, kind)
    prefix = f"{values['general.architecture']}."
    return {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}


def _keys(file: BinaryIO) -> Iterator[tuple[str, int]]:
    """Each key and the kind of its value, which the caller must read before asking for the next."""
    magic, _version, _tensor_count, key_count = _unpack(file, "4sIQQ")
    if magic != b"GGUF":
        raise ValueError("not a GGUF file")
    for _ in range(_bounded(key_count)):
        yield _read_value(file, _STRING), _unpack(file, "I")[0]


def _read_value(file: BinaryIO, kind: int) -> Any:
    if kind == _STRING:
        return file.read(_bounded(*_unpack(file, "Q"))).decode(errors="replace")
    if kind == _ARRAY:
        item_kind, length = _unpack(file, "IQ")
        return [_read_value(file, item_kind) for _ in range(_bounded(length))]
    return _unpack(file, _NUMBER_FORMATS[kind])[0]


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _bounded(length: int) -> int:
    if length > _MAX_LENGTH:
        raise ValueError("a damaged length")
    return length
