"""Damaged streams and exports give an outcome or a clear error, never a crash."""

import asyncio
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penny.errors import PennyError, Reason
from penny.importers import sources
from penny.importers.sending import Sender
from tests.support.decoding import call_for, decode
from tests.support.dialects import DIALECTS
from tests.support.exports import chatgpt, claude_message

scalars = st.sampled_from(
    [None, True, -1, 0, 2**70, 1e308, float("nan"), "", " ", "0", "\ud83d", "\0", "RUNNING", "x" * 300]
)
junk = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "error", "type"]), inner),
    max_leaves=3,
)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(child)


def mutated(data, original):
    """A copy with a few values replaced or removed."""
    value = copy.deepcopy(original)
    for _ in range(data.draw(st.integers(1, 3))):
        if found := list(places(value)):
            parent, key = found[data.draw(st.integers(0, len(found) - 1))]
            parent[key] = data.draw(junk)
            if data.draw(st.booleans()):
                del parent[key]
    return value


def spliced(data, content):
    start = data.draw(st.integers(0, len(content)))
    return content[:start] + data.draw(st.binary(max_size=4)) + content[start + data.draw(st.integers(0, 30)) :]


@pytest.mark.parametrize("protocol", DIALECTS)
@settings(max_examples=300)
@given(data=st.data())
def test_decoders(protocol, data):
    dialect = DIALECTS[protocol]
    steps = [*dialect.start, dialect.thought("hm"), dialect.text("a😀"), *dialect.end("stop")]
    if data.draw(st.booleans()):
        events = mutated(data, [json.loads(step.removeprefix(b"data: ")) for step in steps if b"[DONE]" not in step])
        body = "".join(f"{'' if protocol == 'ollama' else 'data: '}{json.dumps(each)}\n\n" for each in events).encode()
    else:
        body = spliced(data, b"".join(steps))
    size, headers = data.draw(st.integers(1, 40)), {"content-type": dialect.content_type}
    whole = asyncio.run(decode(call_for(protocol), [body], headers))
    assert whole == asyncio.run(
        decode(call_for(protocol), [body[i : i + size] for i in range(0, len(body), size)], headers)
    )
    state, reason, text, counts = whole
    assert (state == "FAILED" and reason) or text.strip()
    assert not counts or 0 <= counts[1] <= counts[0]


@pytest.mark.filterwarnings("ignore:Bool value")
@pytest.mark.parametrize("kind", ["chatgpt", "claude", "penny"])
def test_importers(penny, kind):
    penny.ask(conversation="c")
    penny.ok("pin", "-n", "c", "tea")
    messages = [
        claude_message("1", None, "human", "q"),
        claude_message("2", "1", "assistant", "", content=[{"type": "text", "text": "a"}]),
    ]
    original = {
        "chatgpt": [chatgpt("ID", "q", "a")],
        "claude": [{"uuid": "ID", "name": "n", "created_at": "2026-01-01T00:00:00Z", "chat_messages": messages}],
        "penny": json.loads(
            json.dumps(penny.json("export")).replace(penny.json("list")[0]["conversations"][0]["id"], "ID")
        ),
    }[kind]
    path, attempts = penny.scratch / "export", iter(range(10**6))

    @settings(max_examples=250)
    @given(st.data())
    def check(data):
        value = mutated(data, original)
        text = "\n".join(map(json.dumps, value)) if kind == "penny" else json.dumps(value)
        content = text.replace('"ID"', f'"{next(attempts):012}"').encode()
        path.write_bytes(spliced(data, content) if data.draw(st.integers(0, 3)) == 3 else content)
        sender = Sender(penny.client)
        try:
            sender.send(sources.read(path, lambda share: None))
            sender.flush()
        except PennyError as error:
            assert error.reason == Reason.INVALID_INPUT, error.message

    check()
    assert len(penny.json("list", "--all")[0]["conversations"]) > 20
    penny.ok("export", "--format", "markdown")
    penny.ok("doctor")
