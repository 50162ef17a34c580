"""Turns an editor's content blocks into the text of a turn."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from penny.client.files import inlined, read_text_file
from penny.errors import PennyError, Reason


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
        path = _local_path(block.uri)
        if path is None or path.is_dir():
            return block.uri, None
        if path.exists() and not path.is_file():
            raise PennyError(Reason.INVALID_INPUT, f"{path} is not a regular file.")
        return str(path), read_text_file(path)
    if isinstance(block, schema.EmbeddedResourceContentBlock) and isinstance(
        block.resource, schema.TextResourceContents
    ):
        uri = block.resource.uri
        path, part = _local_path(uri), urlsplit(uri).fragment
        return f"{path}{'#' * bool(part)}{part}" if path else uri, block.resource.text
    raise PennyError(Reason.INVALID_INPUT, "Penny takes only text. Remove the picture, sound or binary file.")


def _local_path(uri: str) -> Path | None:
    url = urlsplit(uri)
    is_local = url.scheme in ("file", "") and url.netloc in ("", "localhost") and url.path.startswith("/")
    return Path(unquote(url.path).replace("\0", "")) if is_local else None


def _joined(pieces: list[str]) -> str:
    text = ""
    for piece in filter(None, pieces):
        runs_together = text and not text[-1].isspace() and not piece[0].isspace() and piece[0] not in ".,;:!?)"
        text += f"\n{piece}" if runs_together else piece
    return text
