"""Recall and prefix reuse on LoCoMo (Maharana et al., ACL 2024), whose authors labelled the evidence.

python -m scripts.benchmark.locomo FOLDER
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import mean
from typing import Any

from scripts.benchmark.harness import heading, penny_home, row
from tests.support.home import Home
from tests.support.provider import Provider, answer

BOUND = 16_000


def samples(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """A file holds one conversation, or a list of them as published."""
    for path in sorted(folder.glob("*.json")):
        data = json.loads(path.read_bytes())
        for number, sample in enumerate(data if isinstance(data, list) else [data]):
            yield path.stem + (f"-{number}" if number else ""), sample


def messages_of(sample: dict[str, Any]) -> dict[str, str]:
    talk = sample.get("conversation", sample)
    numbers = sorted(int(found[1]) for key in talk if (found := re.fullmatch(r"session_(\d+)", key)))
    return {m["dia_id"]: f"{m['speaker']}: {m['text']}" for number in numbers for m in talk[f"session_{number}"]}


def feed(home: Home, provider: Provider, name: str, texts: list[str]) -> list[float]:
    """Returns the share of each prompt that the one before began with, once history is past the bound."""
    shares, previous, history_chars = [], "", 0
    for text, reply in zip(texts[::2], [*texts[1::2], "OK."], strict=False):
        provider.script(answer(reply))
        home.ask(text, conversation=name)
        prompt = "".join(provider.calls.pop().texts)
        if history_chars > BOUND:
            shares.append(len(os.path.commonprefix([prompt, previous])) / len(prompt))
        previous, history_chars = prompt, history_chars + len(text) + len(reply)
    return shares


def recalls(home: Home, name: str, questions: list[dict[str, Any]], messages: dict[str, str]) -> Iterator[float]:
    for question in questions:
        labels = re.findall(r"D\d+:\d+", " ".join(question["evidence"]))
        evidence = [messages[label].strip() for label in labels if label in messages]
        if evidence and question["category"] <= 4:
            prompt = "\n".join(m.text for m in home.preview(question["question"], conversation=name).messages)
            yield mean(text in prompt for text in evidence)


def main(folder: Path) -> None:
    all_recalls, all_shares = [], []
    heading("Conversation", "Questions", "Recall", "Prefix")
    with closing(Provider()) as provider, penny_home(provider.url, max_context_chars=BOUND) as home:
        for name, sample in samples(folder):
            messages = messages_of(sample)
            shares = feed(home, provider, name, list(messages.values()))
            found = list(recalls(home, name, sample["qa"], messages))
            row(name, len(found), f"{mean(found):.1%}", f"{mean(shares):.1%}")
            all_recalls += found
            all_shares += shares
    row("All", len(all_recalls), f"{mean(all_recalls):.1%}", f"{mean(all_shares):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
