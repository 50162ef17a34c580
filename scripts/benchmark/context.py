"""Prompt assembly in a conversation of 100 turns and in one of 10,000."""

from functools import partial

from scripts.benchmark import stores
from scripts.benchmark.harness import heading, medians, milliseconds, penny_home, row

LENGTHS = {"short": 100, "long": 10_000}


def run() -> None:
    writer = stores.Writer(2)
    with penny_home("http://127.0.0.1:9/v1", lambda home: stores.fill(home.paths.store, LENGTHS)) as home:

        def preview(name: str, words: int) -> float:
            return milliseconds(partial(home.preview, writer.text(words), conversation=name))

        heading("PreviewContext, median ms", "100 turns", "10,000 turns", "Ratio")
        for bound, words in ((16_000, 8), (16_000, 300), (50_000, 8), (100_000, 8), (200_000, 15_000)):
            home.configure(max_context_chars=bound)
            short, long = medians([partial(preview, name, words) for name in LENGTHS], 100)
            row(f"Bound {bound:,}, a turn of {words:,} words", short, long, long / short)
