"""A long conversation at the default bounds, scored by each vendor's documented rule. Nothing expires."""

import json
import random

import pytest

from tests.providers.sending import converse, use

TURNS = 120
# 1,024 and 4,096 tokens, at four characters each.
GPT_LEAST_CHARS, CLAUDE_LEAST_CHARS = 4096, 16_384
LOOKBACK = 20


def blocks(body):
    """Each message as its role, its text and whether it has a breakpoint."""
    system = body.get("system") or body.get("instructions")
    messages = body.get("messages") or body["input"]
    for message in [{"role": "system", "content": system}, *messages] if system else messages:
        content = message["content"]
        (block,) = [{"text": content}] if isinstance(content, str) else content
        yield message["role"], block["text"], "cache_control" in block or "prompt_cache_breakpoint" in block


def gpt_rule(body, marks, questions):
    """OpenAI's prompt caching guide, for GPT-5.6 and later: where a request reads, where it writes, and the least."""
    if body.get("prompt_cache_options", {}).get("mode") == "explicit":
        return marks, marks[-4:], GPT_LEAST_CHARS
    return marks + questions[-1 - LOOKBACK :], marks[-3:] + questions[-1:], GPT_LEAST_CHARS


def claude_rule(body, marks, questions):
    """Anthropic's: it writes at each of up to four marks, and reads there and in the blocks just before."""
    assert len(marks) <= 4
    return [at for mark in marks for at in range(max(0, mark - LOOKBACK + 1), mark + 1)], marks, CLAUDE_LEAST_CHARS


def share_read(bodies, rule):
    entries, read, total = set(), 0, 0
    for body in bodies:
        prefixes, marks, questions, prefix, chars = [], [], [], None, 0
        for at, (role, text, is_marked) in enumerate(blocks(body)):
            prefix, chars = hash((prefix, role, text)), chars + len(text)
            prefixes.append((prefix, chars))
            marks += [at] * is_marked
            questions += [at] * (role == "user")
        reads, writes, least = rule(body, marks, questions)
        read += max((prefixes[at][1] for at in reads if prefixes[at] in entries), default=0)
        total += chars
        entries |= {prefixes[at] for at in writes if prefixes[at][1] >= least}
    return read / total


@pytest.mark.parametrize(
    ("preset", "model", "protocol", "rule"),
    [
        ("openai", "gpt-6.3-astra", "openai", gpt_rule),
        ("openai", "gpt-6.3-astra", "openai-responses", gpt_rule),
        ("anthropic", "claude-opus-5-6", "anthropic", claude_rule),
        ("openrouter", "anthropic/claude-opus-5.5", "openai", claude_rule),
        ("openrouter", "openai/gpt-6-astra", "openai", gpt_rule),
    ],
)
def test_a_long_conversation_reads_three_quarters_of_its_input_from_cache(shared, preset, model, protocol, rule):
    chance = random.Random(1)
    words = ["".join(chance.choices("aeioubdfgklmnprst", k=chance.randint(3, 9))) for _ in range(2000)]

    def prose(sentences):
        return " ".join(" ".join(chance.choices(words, k=14)).capitalize() + "." for _ in range(sentences))

    use(shared, preset, model, protocol, says=lambda: prose(chance.randint(6, 28)), system="Be brief.")
    bodies = converse(shared, questions := [prose(2) for _ in range(TURNS)])
    latest = [[*blocks(body)][-1][1] for body in bodies]
    late = [body for body, text, question in zip(bodies, latest, questions, strict=True) if text != question]
    assert len(late) > TURNS / 2
    whole, with_recall = share_read(bodies, rule), share_read(late, rule)
    print(json.dumps({"whole": whole, "turns with recall": len(late), "those alone": with_recall}))
    assert whole >= 0.75
    assert with_recall >= 0.75
