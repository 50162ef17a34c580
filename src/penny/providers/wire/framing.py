"""Splits a response body into JSON payloads.

This works on bytes: text-level line splitters also break at U+2028, which is legal inside a JSON string.
"""

import codecs
from collections.abc import Iterator

from penny.limits import MAX_PROVIDER_FRAME_BYTES


class MalformedStream(Exception):
    """The response breaks its protocol. The message never quotes the response."""


class JsonLines:
    """One payload a line."""

    content_types: tuple[str, ...] = ("application/x-ndjson", "application/jsonl")

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False
        self._at_start = True

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        return filter(bytes.strip, self._lines(chunk))

    def close(self) -> Iterator[bytes]:
        """What is left at the end, since some servers leave off the last line break."""
        return self.feed(b"\n\n\n")

    def _lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        skip_lf, self._after_cr = self._after_cr and chunk[0] == 10, chunk[-1] == 13
        lines = chunk[skip_lf:].splitlines()
        rest = b"" if chunk[-1] in b"\r\n" else lines.pop()
        if self._partial and lines:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        _check_size(len(self._partial))
        if self._at_start and lines:
            lines[0], self._at_start = lines[0].removeprefix(codecs.BOM_UTF8), False
        return lines


class ServerSentEvents(JsonLines):
    """The data of each event, and also errors that servers send outside the standard."""

    content_types = ("text/event-stream",)

    def __init__(self) -> None:
        super().__init__()
        self._data: list[bytes] = []
        self._size = 0
        self._is_error = False
        self._is_bare = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        for line in self._lines(chunk):
            if not line:
                payload = b"\n".join(self._data)
                if payload.strip():
                    yield b'{"error":%b}' % payload if self._is_error else payload
                self._data.clear()
                self._size, self._is_error, self._is_bare = 0, False, False
                continue
            if line.startswith(b"data:"):
                line = line[5:]
            elif line.startswith(b"error:"):  # Older llama.cpp.
                line, self._is_error = line[6:], True
            elif self._is_bare or line.startswith(b"{"):  # Gemini's errors are JSON with no field name.
                self._is_bare = True
            else:
                continue
            self._data.append(line)
            self._size += len(line) + 8  # Empty lines take memory too.
            _check_size(self._size)


def _check_size(size: int) -> None:
    if size > MAX_PROVIDER_FRAME_BYTES:
        raise MalformedStream(f"one event is larger than {MAX_PROVIDER_FRAME_BYTES // 2**20} MiB")
