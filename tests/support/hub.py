"""A model hub on loopback, which pauses each download until the test lets it finish."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Progress is reported once a MiB.
FIRST_PART_BYTES = 2 * 2**20


class Hub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = files
        self.refusal = None
        self.honours_ranges = True
        self.goes_down_midway = False
        self.requests = []
        # The byte from which each download was asked to start.
        self.starts = []
        self.part_sent, self.may_finish = threading.Event(), threading.Event()

    @property
    def commit(self):
        return hashlib.sha1(b"".join(self.files.values())).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self, start=0):
        hub = self.server
        hub.requests.append(self.path)
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        content = hub.files.get(name) if revision in ("main", hub.commit) else None
        status, code = hub.refusal or ((404, "EntryNotFound") if content is None else (206 if start else 200, ""))
        body = content[start:] if status < 300 else b""
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", hub.commit)
        self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
        self.send_header("Content-Length", str(len(body)))
        if status == 206:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        return body

    def do_GET(self):
        hub = self.server
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        hub.starts.append(start)
        body = self.do_HEAD(start if hub.honours_ranges else 0)
        with suppress(ConnectionError):
            self.wfile.write(body[:FIRST_PART_BYTES])
            hub.part_sent.set()
            if hub.goes_down_midway:
                hub.refusal = (502, "")
                return
            hub.may_finish.wait()
            self.wfile.write(body[FIRST_PART_BYTES:])

    def log_message(self, *_):
        pass
