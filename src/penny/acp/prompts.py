"""Turns an editor's content blocks into the question of a turn."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from acp import schema

from penny.client.attachments import read_text_file
from penny.errors import PennyError, Reason
from penny.v1 import assistant_pb2 as pb

_LOCAL = re.compile(r"(?:file:(?://(?:localhost)?)?)?(/(?!/)[^?#]*)(?:\?[^#]*)?(#.*)?")


def question_of(blocks: Sequence[object]) -> pb.Question:
    """Attachments come first, as with `penny ask -f`, and the sentence names each where it was mentioned."""
    attachments: list[pb.Attachment] = []
    sentence: list[str] = []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            sentence.append(block.text)
            continue
        name, text = _attachment(block)
        sentence.append(name)
        if text is not None:
            attachment = pb.Attachment(name=_encodable(name), text=_encodable(text))
            if attachment not in attachments:
                attachments.append(attachment)
    return pb.Question(attachments=attachments, text=_encodable(_joined(sentence)))


def _encodable(text: str) -> str:
    """JSON can hold half a character, which protobuf cannot."""
    return text.encode(errors="replace").decode()


def _attachment(block: object) -> tuple[str, str | None]:
    """Its name, and its text if that is at hand. Nothing is fetched from the network."""
    if isinstance(block, schema.ResourceContentBlock):
        name, path = _named(block.uri)
        if path is None or path.is_dir():
            return name, None
        if path.exists() and not path.is_file():
            raise PennyError(Reason.INVALID_INPUT, f"{path} is not a regular file.")
        return name, read_text_file(path)
    if isinstance(block, schema.EmbeddedResourceContentBlock) and isinstance(
        block.resource, schema.TextResourceContents
    ):
        return _named(block.resource.uri)[0], block.resource.text
    raise PennyError(Reason.INVALID_INPUT, "Penny takes only text. Remove the picture, sound or binary file.")


def _named(uri: str) -> tuple[str, Path | None]:
    """A name that keeps any range of lines, and the path if it is a local one."""
    if local := _LOCAL.fullmatch(uri):
        path = Path(unquote(local[1]).replace("\0", ""))
        return f"{path}{local[2] or ''}", path
    return uri, None


def _joined(pieces: list[str]) -> str:
    text = ""
    for piece in filter(None, pieces):
        runs_together = text and not text[-1].isspace() and not piece[0].isspace() and piece[0] not in ".,;:!?)"
        text += f"\n{piece}" if runs_together else piece
    return text
