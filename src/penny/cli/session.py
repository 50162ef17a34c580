"""The CLI's connection to the daemon."""

import os

from penny.cli.output import warn
from penny.client import Client
from penny.v1 import assistant_pb2 as pb


def connect(*, autostart: bool = True) -> Client:
    return Client(autostart=autostart, caller="terminal" if _has_terminal() else "script", warn=warn)


def locate_request(client: Client, typed: str | None) -> str:
    """None means the last one that this kind of caller submitted."""
    request = pb.LocateRequest() if typed is None else pb.LocateRequest(request_id=typed)
    return client.call(request, pb.LocateResponse).request_id


def locate_conversation(client: Client, typed: str | None) -> str:
    request = pb.LocateRequest() if typed is None else pb.LocateRequest(conversation=typed)
    return client.call(request, pb.LocateResponse).conversation


def _has_terminal() -> bool:
    """A controlling terminal, which pipes and redirections keep but cron does not have."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
