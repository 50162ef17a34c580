"""The line that a search result shows, and the words that it marks."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from penny.store.snippets import snippet
from penny.v1 import assistant_pb2 as pb


@pytest.mark.parametrize(
    ("text", "query", "matched"),
    [
        ("she runs past the runway", "running", ["runs"]),
        ("a cat in its category", "cats", ["cat"]),
        ("at the Café", "cafe", ["Café"]),
        ("at the Cafe\u0301 today", "café", ["Cafe\u0301"]),
        ("the ﬁrst ＡＢＣ", "first abc", ["ﬁrst", "ＡＢＣ"]),
        ("set max_retry_count, not max", "max_retry_count", ["max_retry_count"]),
        ("set max_retry_count", "retries", ["retry"]),
        ("明天的会议很长", "会议", ["会议"]),
        ("明天的会议很长", "议", ["议"]),
        ("明天的会议用Python写", "的会议 python", ["的会议", "Python"]),
        ("ｶﾞｲﾄﾞを読む", "ガイド", ["ｶﾞｲﾄﾞ"]),
        ("before\0it runs\0after", "running", ["runs"]),
    ],
)
def test_a_hit_marks_the_words_that_the_index_matched(penny, text, query, matched):
    penny.ask("filler " * 30 + text)
    (hit,) = penny.client.call(pb.SearchRequest(query=query), pb.SearchResponse).hits
    assert hit.matched == matched
    assert hit.snippet.endswith(text)


def test_a_title_is_marked_by_the_start_of_a_word():
    assert snippet("Kubernetes notes", ["kube"]) == ("Kubernetes notes", ["Kube"])


def test_threads_do_not_see_each_others_passages():
    with ThreadPoolExecutor(4) as threads:
        marked = list(threads.map(lambda n: snippet(f"{'x ' * n}runs w{n}", ["running", f"w{n}"])[1], range(200)))
    assert marked == [["runs", f"w{n}"] for n in range(200)]
