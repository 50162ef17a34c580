"""Turns an editor's content blocks into the text of a turn."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from acp import schema

from penny.client.files import read_text_file
from penny.errors import PennyError, Reason
from penny.text import inlined

_LOCAL = re.compile(r"(?:file:(?://(?:localhost)?)?)?(/(?!/)[^?#]*)(?:\?[^#]*)?(#.*)?")


def prompt_text(blocks: Sequence[object]) -> str:
    """Attachments come first, as with `penny ask -f`, and the sentence names each where it was mentioned."""
    attachments: dict[str, str] = {}
    sentence: list[str] = []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            sentence.append(block.text)
            continue
        name, text = _attachment(block)
        sentence.append(name)
        if text is not None:
            attachments[inlined(name, text)] = name
    return "\n\n".join([*attachments, _joined(sentence)]).encode(errors="replace").decode()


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
