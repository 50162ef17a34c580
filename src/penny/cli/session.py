"""The CLI's connection to the daemon."""

import os
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

from google.protobuf.message import Message

from penny.cli.output import warn
from penny.client import Client
from penny.limits import MAX_PAGE_SIZE
from penny.v1 import assistant_pb2 as pb

_Page = TypeVar("_Page", bound=Message)


def connect(*, autostart: bool = True) -> Client:
    return Client(autostart=autostart, caller="terminal" if _has_terminal() else "script", warn=warn)


def locate_request(client: Client, typed: str | None) -> str:
    """None means the last one that this kind of caller submitted."""
    request = pb.LocateRequest() if typed is None else pb.LocateRequest(request_id=typed)
    return client.call(request, pb.LocateResponse).request_id


def locate_conversation(client: Client, typed: str | None) -> str:
    request = pb.LocateRequest() if typed is None else pb.LocateRequest(conversation=typed)
    return client.call(request, pb.LocateResponse).conversation


def profile_names(client: Client) -> list[str]:
    return [
        each.name for each in client.call(pb.ListProfilesRequest(names_only=True), pb.ListProfilesResponse).profiles
    ]


def limited_pages(client: Client, request: Any, response: type[_Page], limit: int) -> Iterator[_Page]:
    """Pages that hold the first `limit` items. A limit of zero means all."""
    left = limit or sys.maxsize
    request.page_size = min(left, MAX_PAGE_SIZE)
    for page in client.pages(request, response):
        yield page
        if (left := left - request.page_size) <= 0:
            return
        request.page_size = min(left, MAX_PAGE_SIZE)


def _has_terminal() -> bool:
    """A controlling terminal, which pipes and redirections keep but cron does not have."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
