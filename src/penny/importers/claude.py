"""One conversation of a Claude export."""

from typing import Any

import msgspec
from msgspec import Struct

from penny.importers.transcript import Item, Said, branch, time_ms, transcript
from penny.text import inlined


class _Block(Struct):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    input: Any = None


class _Attachment(Struct):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(Struct):
    sender: str
    uuid: str | None = None
    parent_message_uuid: str | None = None
    text: str | None = None
    content: list[_Block] | None = None
    attachments: list[_Attachment] | None = None
    created_at: str | None = None


class _Conversation(Struct):
    uuid: str
    chat_messages: list[_Message]
    name: str | None = None
    created_at: str | None = None
    model: str | None = None
    current_leaf_message_uuid: str | None = None


def read(data: object) -> Item:
    chat = msgspec.convert(data, _Conversation)
    messages = chat.chat_messages
    by_id = {message.uuid: message for message in messages if message.uuid}
    # With parents, the list mixes branches. Older exports are flat.
    if any(message.parent_message_uuid in by_id for message in messages):
        leaf = chat.current_leaf_message_uuid
        if leaf not in by_id:
            parents = {message.parent_message_uuid for message in messages}
            leaves = [key for key in reversed(by_id) if key not in parents] or list(by_id)
            leaf = max(leaves, key=lambda key: time_ms(by_id[key].created_at))
        messages = branch(by_id, leaf, lambda message: message.parent_message_uuid)
    said = (_said(message, chat.model or "") for message in messages)
    return transcript(f"claude:{chat.uuid}", chat.name or "", time_ms(chat.created_at), said)


def _said(message: _Message, model: str) -> Said:
    blocks = message.content or ()
    texts = list(filter(None, map(_block_text, blocks))) or [message.text or ""]
    files = [
        inlined(a.file_name or "file", a.extracted_content) for a in message.attachments or () if a.extracted_content
    ]
    thinking = "\n\n".join(block.thinking for block in blocks if block.thinking)
    text = "\n\n".join(filter(None, [*files, *texts]))
    return Said(message.sender.strip().lower() in ("human", "user"), text, time_ms(message.created_at), model, thinking)


def _block_text(block: _Block) -> str | None:
    """What a tool wrote for the user, such as an artifact, is often the whole answer."""
    if block.type == "tool_use" and isinstance(block.input, dict):
        written = block.input.get("content") or block.input.get("file_text") or block.input.get("new_str")
        name = block.input.get("title") or block.input.get("path") or "artifact"
        return inlined(str(name), written) if isinstance(written, str) else None
    return block.text if block.type == "text" else None
