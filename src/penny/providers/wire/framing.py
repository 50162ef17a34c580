"""Splits a response body into JSON payloads.

This works on bytes: text-level line splitters also break at U+2028, which is legal inside a JSON string.
"""

import codecs
import re
from collections.abc import Iterator

from penny.limits import MAX_PROVIDER_FRAME_BYTES

_EVENT_STREAM = "text/event-stream"
_STREAM_TYPES = (_EVENT_STREAM, "application/x-ndjson", "application/jsonl")
_EVENT_STARTS = (b"data:", b"event:", b"error:", b"id:", b"retry:", b":")
_TELLING_BYTES = max(map(len, _EVENT_STARTS))


class MalformedStream(Exception):
    """The response breaks its protocol. The message never quotes the response."""


class JsonLines:
    """One payload a line."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False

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
        return lines


class ServerSentEvents(JsonLines):
    """The data of each event, and also errors that servers send outside the standard."""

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


class JsonDocuments(JsonLines):
    """One payload a line, unless the first line is not a whole object. The body is then one payload."""

    def __init__(self) -> None:
        super().__init__()
        self._is_line_by_line = False
        self._document = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        for line in super().feed(chunk):
            if self._is_line_by_line or (not self._document and line[:1] == b"{" and line.rstrip()[-1:] == b"}"):
                self._is_line_by_line = True
                yield line
            else:
                self._document += line + b"\n"
                _check_size(len(self._document))

    def close(self) -> Iterator[bytes]:
        yield from super().close()
        if self._document:
            yield bytes(self._document)


class Framing:
    """Goes by how the body starts, since servers mislabel streams, and some answer with one whole reply."""

    def __init__(self, content_type: str) -> None:
        self._content_type = content_type.partition(";")[0].strip().lower()
        self._start = b""
        self._splitter: JsonLines | None = None

    @property
    def is_labelled_as_stream(self) -> bool:
        return self._content_type in _STREAM_TYPES

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        if self._splitter is None:
            chunk = self._start = (self._start + chunk).removeprefix(codecs.BOM_UTF8).lstrip()
            if len(chunk) < _TELLING_BYTES:
                return iter(())
            if chunk.startswith((b"{", b"[")):
                self._splitter = JsonDocuments()
            elif chunk.startswith(_EVENT_STARTS) or self._content_type == _EVENT_STREAM:
                self._splitter = ServerSentEvents()
            else:
                raise self.not_an_answer()
        return self._splitter.feed(chunk)

    def close(self) -> Iterator[bytes]:
        return self._splitter.close() if self._splitter else iter(())

    def not_an_answer(self) -> MalformedStream:
        named = self._content_type if re.fullmatch(r"[a-z]+/[a-z.+-]{1,40}", self._content_type) else "unknown"
        return MalformedStream(f"its type is {named}, and it holds no answer. Check base_url and protocol")


def _check_size(size: int) -> None:
    if size > MAX_PROVIDER_FRAME_BYTES:
        raise MalformedStream(f"one event is larger than {MAX_PROVIDER_FRAME_BYTES // 2**20} MiB")
