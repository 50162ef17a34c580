"""One conversation of a ChatGPT export: a tree, of which the branch last shown is taken."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from penny.importers.transcript import Item, Said, branch, time_ms, transcript

_SPOKEN = ("text", "multimodal_text", "code")
# Citations and widgets, between private-use characters. An entity's name is part of its sentence.
_MARKER = re.compile(r'\ue200(?:entity\ue202\["[^"]*", ?"([^"]*)")?[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]')


class _Author(Struct):
    role: str = ""

    def __post_init__(self) -> None:
        self.role = self.role.strip().lower()


class _Content(Struct):
    content_type: str = "text"
    parts: list[Any] | None = None
    text: str | None = None


class _Metadata(Struct):
    model_slug: str | None = None
    is_visually_hidden_from_conversation: bool | None = None


class _Message(Struct):
    author: _Author
    content: _Content | None = None
    metadata: _Metadata | None = None
    create_time: float | None = None
    recipient: str | None = None


class _Node(Struct):
    parent: str | None = None
    message: _Message | None = None


class _Conversation(Struct):
    mapping: dict[str, _Node]
    id: str | None = None
    conversation_id: str | None = None
    title: str | None = None
    create_time: float | None = None
    current_node: str | None = None
    default_model_slug: str | None = None


def read(data: object) -> Item:
    chat = msgspec.convert(data, _Conversation)
    leaf = chat.current_node if chat.current_node in chat.mapping else _newest_leaf(chat.mapping)
    messages = []
    for node in branch(chat.mapping, leaf, lambda node: node.parent):
        if (message := node.message) and message.content and _was_shown(message, message.content):
            model = (message.metadata and message.metadata.model_slug) or chat.default_model_slug or ""
            messages.append(
                Said(message.author.role == "user", _text(message.content), time_ms(message.create_time), model)
            )
    identity = chat.conversation_id or chat.id or f"{chat.create_time}:{next(iter(chat.mapping), '')}:{chat.title}"
    return transcript(f"chatgpt:{identity}", chat.title or "", time_ms(chat.create_time), messages)


def _newest_leaf(mapping: dict[str, _Node]) -> str | None:
    parents = {node.parent for node in mapping.values()}
    times = {key: (n.message and n.message.create_time) or 0 for key, n in mapping.items() if key not in parents}
    return max(reversed(times), key=times.__getitem__, default=None)


def _was_shown(message: _Message, content: _Content) -> bool:
    is_hidden = message.metadata and message.metadata.is_visually_hidden_from_conversation
    is_to_tool = message.recipient not in (None, "all")
    return (
        message.author.role in ("user", "assistant")
        and content.content_type in _SPOKEN
        and not (is_hidden or is_to_tool)
    )


def _text(content: _Content) -> str:
    return "\n".join(filter(None, map(_part_text, content.parts or [content.text])))


def _part_text(part: object) -> str:
    if isinstance(part, dict):  # The transcript of a voice chat, or a pointer to a picture or a sound.
        part = "[image]" if part.get("content_type") == "image_asset_pointer" else part.get("text")
    return _MARKER.sub(lambda found: found[1] or "", part) if isinstance(part, str) else ""
