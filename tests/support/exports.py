"""Made-up conversations in the shapes that ChatGPT and Claude export."""


def node(parent, role, *parts, kind="text", **message):
    content = {"content_type": kind, "parts": list(parts)}
    return {
        "parent": parent,
        "message": {"author": {"role": role}, "content": content, "create_time": 1.7e9, **message},
    }


def chatgpt(identity, *texts, title="A chat"):
    mapping = {"0": {"parent": None, "message": None}}
    for number, text in enumerate(texts):
        mapping[str(number + 1)] = node(str(number), ("user", "assistant")[number % 2], text)
    return {"id": identity, "title": title, "create_time": 1.7e9, "current_node": str(len(texts)), "mapping": mapping}


def claude_message(uuid, parent, sender, text, **more):
    return {"uuid": uuid, "parent_message_uuid": parent, "sender": sender, "text": text, **more}
