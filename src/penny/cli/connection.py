"""The CLI's connection to the daemon, and the look-ups that many commands make over it."""

import os
from contextlib import suppress

from penny.cli.output import warn
from penny.client import Client, PennyError
from penny.v1 import assistant_pb2 as pb


def connect(*, autostart: bool = True) -> Client:
    return Client(autostart=autostart, caller="terminal" if _has_terminal() else "script", warn=warn)


def locate_request(client: Client, typed: str | None) -> str:
    """None means the last one that this kind of caller submitted."""
    return (client.locate() if typed is None else client.locate(request_id=typed)).request_id


def locate_conversation(client: Client, typed: str | None) -> str:
    return (client.locate() if typed is None else client.locate(conversation=typed)).conversation


def profile_names(client: Client) -> list[str]:
    return [profile.name for profile in client.profiles(names_only=True)]


def model_choice(client: Client, profile: str, model: str) -> str:
    """As -m would name it: with the model, unless that is the profile's own."""
    with suppress(PennyError):
        if any(each.name == profile and each.model != model for each in client.profiles(names_only=True)):
            return f"{profile}:{model}"
    return profile


def stored_conversation(client: Client, typed: str | None) -> pb.Conversation:
    return client.turns(conversation=locate_conversation(client, typed), last=1).first_page().conversation


def _has_terminal() -> bool:
    """A controlling terminal, which pipes and redirections keep but cron does not have."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
