"""Complete means checked: format, marker, bounds and deadlines, on the Chat Completions protocol."""

import itertools
import json
import time

import pytest

from tests.support.provider import DONE, HANG_UP, Gate, Reply, answer, chunk, event, json_reply, usage

STOP = chunk(finish="stop")
OK = ("COMPLETED", "")
NO_MARKER = ("FAILED", "NO_COMPLETION_MARKER")
MALFORMED = ("FAILED", "MALFORMED_STREAM")
ERROR = ("FAILED", "PROVIDER_ERROR")


def raw(text):
    return event(json.dumps({"choices": [{"delta": {"content": text}}]}, ensure_ascii=False))


# Each is the steps, then the text, the ending and the cost that they must give.
CASES = {
    "empty choices first": ([event({"choices": []}), chunk("a"), STOP, usage(), DONE], "a", OK, 20),
    "clean end with no marker": ([chunk("a"), chunk("b")], "ab", NO_MARKER, None),
    "done with no finish reason": ([chunk("a"), DONE], "a", NO_MARKER, None),
    "finish reason with no done": ([chunk("a"), STOP, usage()], "a", OK, 20),
    "finish reason then a broken connection": ([chunk("a"), STOP, HANG_UP], "a", ("FAILED", "CONNECTION_LOST"), None),
    "last event has no blank line": ([chunk("a"), STOP, usage().rstrip()], "a", OK, 20),
    "torn last event": ([chunk("a"), STOP[:30]], "a", NO_MARKER, None),
    "raw unicode line breaks": ([raw("a\u2028b\u2029c\x85"), STOP, DONE], "a\u2028b\u2029c\x85", OK, None),
    "emoji split between deltas": ([chunk("a\ud83d"), chunk("\ude00b"), STOP, DONE], "a😀b", OK, None),
    "lone surrogates": ([chunk("\ude00a\ud83d"), chunk("b\ud83d"), STOP, DONE], "\ufffda\ufffdb\ufffd", OK, None),
    "error after text, then done": ([chunk("a"), event({"error": {"message": "x"}}), DONE], "a", ERROR, None),
    "error after the finish": ([chunk("a"), STOP, event({"error": "x"})], "a", ERROR, None),
    "error field of older llama.cpp": ([chunk("a"), b'error: {"message":"x"}\n\n', DONE], "a", ERROR, None),
    "abort then done": ([chunk("a"), chunk(finish="abort"), DONE], "a", ("FAILED", "UNEXPECTED_FINISH"), None),
    "token cap": ([chunk("a"), chunk(finish="length"), usage(), DONE], "a", ("TRUNCATED", "TOKEN_CAP"), 20),
    "token cap with no text": ([chunk(finish="length"), usage(), DONE], "", ("FAILED", "EMPTY_ANSWER"), 20),
    "blank answer": ([chunk(" \n"), STOP, usage(), DONE], " \n", ("FAILED", "EMPTY_ANSWER"), 20),
    "filter": ([chunk("a"), chunk(finish="content_filter"), DONE], "a", ("FAILED", "FILTERED"), None),
    "refusal": ([chunk(refusal="No."), STOP, DONE], "No.", ("FAILED", "FILTERED"), None),
    "tool call": ([chunk("a", tool_calls=[{}]), STOP, DONE], "a", ("FAILED", "TOOL_CALL"), None),
    "not JSON": ([chunk("a"), event("{nope"), STOP, DONE], "a", MALFORMED, None),
    "not UTF-8": ([chunk("a"), chunk("X").replace(b"X", b"\xff"), STOP, DONE], "a", MALFORMED, None),
    "wrong type": ([chunk("a"), chunk(7), STOP, DONE], "a", MALFORMED, None),
    "text after done": ([chunk("a"), STOP, DONE + chunk("b")], "a", OK, None),
    "open connection after done": ([chunk("a"), STOP, usage(), DONE, Gate()], "a", OK, 20),
    "bom, comments and CRLF": (
        [b"\xef\xbb\xbf" + chunk("a").replace(b"\n", b"\r\n"), b": hi\r\r:\n\ndata:\n\n", STOP, DONE],
        "a",
        OK,
        None,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_stream(shared, name):
    steps, *expected = CASES[name]
    shared.provider.script(Reply(steps))
    turn = shared.ask()
    assert [turn.text, turn.ending, turn.cost] == expected
    assert shared.replay(turn.accepted.request_id).events == turn.events
    assert len(shared.provider.calls) == 1


def test_a_mid_stream_error_gives_the_providers_code_and_stays_out_of_the_text(shared):
    shared.provider.script(Reply([chunk("a"), event({"error": {"message": "it broke", "code": "server_error"}})]))
    turn = shared.ask()
    assert turn.text == "a"
    assert "it broke (server_error)" in turn.outcome.message


def test_a_profile_may_accept_done_with_no_finish_reason(shared):
    shared.configure(accept_missing_finish_reason=True)
    shared.provider.script(Reply([chunk("a"), DONE]), Reply([chunk("a")]))
    assert shared.ask().ending == OK
    assert shared.ask().ending == NO_MARKER


def test_output_past_its_bound_fails_and_keeps_the_text_up_to_it(shared):
    shared.configure(max_output_chars=5)
    shared.provider.script(answer("12", "345"), answer("12", "3456", Gate()))
    assert shared.ask().ending == OK
    turn = shared.ask()
    assert turn.text == "12345"
    assert turn.ending == ("FAILED", "OUTPUT_TOO_LONG")
    assert shared.provider.calls[1].was_abandoned()


def endless(step):
    for _ in itertools.count():
        time.sleep(0.01)  # The pace of the stream, not a wait for anything.
        yield step


@pytest.mark.parametrize(
    ("setting", "reply", "reason"),
    [
        ("first_output_timeout_s", Reply([], before_headers=Gate()), "FIRST_OUTPUT_TIMEOUT"),
        ("first_output_timeout_s", Reply([Gate()]), "FIRST_OUTPUT_TIMEOUT"),
        ("first_output_timeout_s", Reply(endless(b": keep-alive\n\n" + chunk(""))), "FIRST_OUTPUT_TIMEOUT"),
        ("idle_timeout_s", Reply([chunk("a"), Gate()]), "IDLE_TIMEOUT"),
        ("idle_timeout_s", Reply(itertools.chain([chunk("a")], endless(b":\n\n"))), "IDLE_TIMEOUT"),
        ("total_timeout_s", Reply(endless(chunk("a"))), "TOTAL_TIMEOUT"),
    ],
)
def test_deadlines(shared, setting, reply, reason):
    shared.configure(**{setting: 0.5})
    shared.provider.script(reply)
    turn = shared.ask()
    assert turn.ending == ("FAILED", reason)
    assert turn.cost is None
    assert setting in turn.outcome.message
    assert shared.provider.calls[0].was_abandoned()


def test_stop_works_while_the_provider_is_silent(shared):
    shared.provider.script(Reply([], before_headers=(gate := Gate())))
    turn = shared.begin()
    gate.wait_until_reached()
    shared.client.stop(turn.accepted.request_id)
    assert turn.to_end().ending == ("STOPPED", "STOPPED")
    assert turn.cost is None


@pytest.mark.parametrize("size", [1, 3, 100])
def test_an_opening_think_block_is_reasoning(shared, size):
    text = "<think>a < b</think>\n\nUse <think> tags."
    shared.provider.script(answer(*(text[i : i + size] for i in range(0, len(text), size))), answer("<thi"))
    turn = shared.ask()
    assert turn.reasoning == "a < b"
    assert turn.text == "Use <think> tags."
    assert shared.ask().text == "<thi"


def test_a_finished_answer_is_packed(penny, provider):
    provider.script(answer(*(f"word{n} " for n in range(500))))
    turn = penny.ask()
    assert penny.sql("SELECT count(*) FROM deltas") == [(0,)]
    assert penny.sql("SELECT text FROM parts WHERE step = 1") == [(turn.text,)]
    assert penny.sql("SELECT length(cuts) FROM steps")[0][0] <= 3 * len(turn.events)


@pytest.mark.parametrize("word", ["eos", "eos_token", "stop_sequence", "end_turn", "STOP", "COMPLETE"])
def test_other_servers_words_for_a_normal_end_complete(shared, word):
    shared.provider.script(answer("a", finish=word))
    assert shared.ask().ending == OK


def test_a_whole_reply_is_answered_and_settled(shared):
    choices = [{"message": {"content": "a"}, "finish_reason": "stop"}]
    shared.provider.script(json_reply({"choices": choices, "usage": {"prompt_tokens": 10, "completion_tokens": 5}}))
    turn = shared.ask()
    assert turn.text == "a"
    assert turn.cost == 20


def test_a_stream_that_repeats_its_answer_as_a_message_gives_it_once(shared):
    last = event({"choices": [{"delta": {"content": "b"}, "message": {"content": "ab"}, "finish_reason": "stop"}]})
    shared.provider.script(Reply([chunk("a"), last, DONE]))
    assert shared.ask().text == "ab"
