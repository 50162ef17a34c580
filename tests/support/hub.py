"""A model hub on loopback, which pauses each download until the test lets it finish."""

import hashlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

# The hub client reports progress once per 10 MiB.
FIRST_PART_BYTES = 11 * 2**20


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        content = hub.files.get(self.path.partition("/resolve/main/")[2])
        status, code = hub.refusal or ((404, "EntryNotFound") if content is None else (200, ""))
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
        self.send_header("Content-Length", str(len(content) if status == 200 else 0))
        self.end_headers()
        return content if status == 200 else b""

    def do_GET(self):
        self.server.downloads += 1
        content = self.do_HEAD()
        with suppress(ConnectionError):
            self.wfile.write(content[:FIRST_PART_BYTES])
            self.server.part_sent.set()
            self.server.may_finish.wait()
            self.wfile.write(content[FIRST_PART_BYTES:])

    def log_message(self, *_):
        pass
