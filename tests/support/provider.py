"""A scriptable model server on loopback. It speaks real HTTP/1.1, and keeps its own record of every call."""

import contextlib
import json
import select
import socket
import struct
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WAIT_S = 30
# Steps that end a reply badly: a TCP reset, or a close in the middle of the chunked body.
RESET, HANG_UP = object(), object()
# A proper end of the body, and once the test sets `is_idle`, a 408 and a close, as after an idle timeout.
FINISH_AND_CLOSE = object()


class Gate:
    """A step at which replies wait until the test opens it, or the daemon closes the connection."""

    def __init__(self):
        self.reached = threading.Event()
        self.opened = threading.Event()

    def open(self):
        self.opened.set()

    def wait_until_reached(self):
        assert self.reached.wait(WAIT_S), "no reply reached the gate"


@dataclass
class Reply:
    """`steps` are bytes, each sent as one HTTP chunk, and the things above. A generator may be endless."""

    steps: object
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})
    before_headers: object = None


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    connection: int
    # Set when the reply has ended, either way; `abandoned` if the daemon hung up first.
    over: threading.Event = field(default_factory=threading.Event)
    abandoned: bool = False

    @property
    def texts(self):
        return [message["content"] for message in self.body["messages"]]

    def was_abandoned(self):
        return self.over.wait(WAIT_S) and self.abandoned


def event(data):
    text = data if isinstance(data, str) else json.dumps(data)
    return f"data: {text}\n\n".encode()


def chunk(text=None, finish=None, **delta):
    content = {} if text is None else {"content": text}
    return event({"choices": [{"index": 0, "delta": content | delta, "finish_reason": finish}]})


def usage(prompt=10, completion=5, **more):
    return event({"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more}})


DONE = event("[DONE]")


def answer(*steps, finish="stop", tokens=(10, 5)):
    """A proper Chat Completions reply. Strings become deltas."""
    deltas = [chunk(step) if isinstance(step, str) else step for step in steps]
    return Reply([*deltas, chunk(finish=finish), *([usage(*tokens)] if tokens else []), DONE])


def json_reply(body, status=200, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply([json.dumps(body).encode()], status, {"Content-Type": "application/json"} | named)


def http_error(status, message="no", **headers):
    return json_reply({"error": {"message": message}}, status, **headers)


class Provider(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.called = threading.Condition()
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.calls = []
        self.scripted = deque()
        self.is_idle = threading.Event()
        # Takes the call, and serves whatever is not scripted.
        self.default = lambda call: answer("Hello", " there.")

    def script(self, *replies):
        self.scripted.extend(replies)

    def wait_for_calls(self, count):
        with self.called:
            assert self.called.wait_for(lambda: len(self.calls) >= count, WAIT_S), f"only {len(self.calls)} calls"
        return self.calls[count - 1]

    def handle_error(self, request, client_address):
        pass  # Tests kill the daemon on purpose.

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.path, headers, json.loads(body or "{}"), self.client_address[1])
        with self.server.called:
            reply = self.server.scripted.popleft() if self.server.scripted else self.server.default(call)
            self.server.calls.append(call)
            self.server.called.notify_all()
        try:
            self._send(reply)
        except OSError:
            call.abandoned = self.close_connection = True
        finally:
            call.over.set()

    do_GET = do_POST

    def _send(self, reply):
        if reply.before_headers and not self._step(reply.before_headers):
            return
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        if all(self._step(step) for step in reply.steps):
            self.wfile.write(b"0\r\n\r\n")

    def _step(self, step):
        if isinstance(step, Gate):
            step.reached.set()
            watcher = select.poll()
            watcher.register(self.connection, select.POLLIN)
            while not step.opened.wait(0.01):
                if watcher.poll(0):
                    raise ConnectionResetError
        elif step in (RESET, HANG_UP, FINISH_AND_CLOSE):
            if step is FINISH_AND_CLOSE:
                self.wfile.write(b"0\r\n\r\n")
                self.server.is_idle.wait(WAIT_S)
                self.wfile.write(b"HTTP/1.1 408 Request Timeout\r\n\r\n")
                self.connection.shutdown(socket.SHUT_WR)
            if step is RESET:
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                with contextlib.suppress(OSError):
                    self.rfile.close()
                    self.connection.close()
            self.close_connection = True
            return False
        elif step:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(step), step))
        return True

    def log_message(self, *_):
        pass
