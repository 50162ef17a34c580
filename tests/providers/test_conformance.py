"""One suite for all five protocols, through the real daemon."""

import json

import pytest

from tests.support.dialects import DIALECTS, speak
from tests.support.provider import HANG_UP, Gate, http_error

SCHEMA = json.dumps({"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}})


@pytest.fixture(params=DIALECTS)
def protocol(request):
    return request.param


@pytest.fixture
def dialect(shared, protocol):
    settings = {"system": "Be brief.", "max_output_tokens": 77, "temperature": 0.25, "cached_input_price": 0.5}
    extras = {"extra_headers": {"X-Team": "a"}, "extra_body": {"seed": 7}}
    return speak(shared, shared.provider, protocol, api_key_command="echo k", **settings, **extras)


def run(shared, dialect, *steps, **options):
    shared.provider.script(dialect.reply(*steps))
    return shared.ask(**options)


def test_an_answer_with_reasoning_and_usage(shared, dialect, protocol):
    turn = run(
        shared, dialect, dialect.thought("hm"), dialect.text("a\ud83d"), dialect.text("\ude00"), *dialect.end("stop")
    )
    assert turn.reasoning == "hm"
    assert turn.text == "a😀"
    assert turn.ending == ("COMPLETED", "")
    assert turn.outcome.usage.input_tokens == 100
    assert turn.outcome.usage.output_tokens == 30
    assert turn.cost == (160 if protocol == "ollama" else 130)


def test_the_request(shared, dialect):
    first = run(shared, dialect, dialect.thought("private"), dialect.text("two"), *dialect.end("stop"), text="one")
    run(shared, dialect, *dialect.end("stop"), text="three", conversation=first.accepted.conversation)
    call = shared.provider.calls[1]
    sent = json.dumps(call.body)
    assert call.path == dialect.path
    assert dialect.cap(call.body) == 77
    assert call.body["seed"] == 7
    assert {dialect.key_header, ("x-team", "a")} <= call.headers.items()
    assert sorted(words := ['"Be brief."', '"one"', '"two"', '"three"'], key=sent.index) == words
    assert '"temperature": 0.25' in sent
    assert "private" not in sent
    assert call.connection == shared.provider.calls[0].connection


def test_endings(shared, dialect):
    text = dialect.text("a")
    for steps, ending, is_costed in (
        ([text, *dialect.end("cap")], ("TRUNCATED", "TOKEN_CAP"), True),
        ([text, *dialect.end("novel")], ("FAILED", "UNEXPECTED_FINISH"), True),
        ([text], ("FAILED", "NO_COMPLETION_MARKER"), False),
        ([text, HANG_UP], ("FAILED", "CONNECTION_LOST"), False),
        ([text, dialect.error("it broke")], ("FAILED", "PROVIDER_ERROR"), False),
        ([text, dialect.text(7), *dialect.end("stop")], ("FAILED", "MALFORMED_STREAM"), False),
    ):
        turn = run(shared, dialect, *steps)
        assert turn.text == "a"
        assert turn.ending == ending
        assert (turn.cost is not None) == is_costed
        assert ("it broke" in turn.outcome.message) == (ending[1] == "PROVIDER_ERROR")
    assert run(shared, dialect, dialect.thought("hm"), *dialect.end("cap")).ending == ("FAILED", "EMPTY_ANSWER")
    assert len(shared.provider.calls) == 7


def test_stop_closes_the_connection_and_leaves_the_cost_unknown(shared, dialect):
    shared.provider.script(dialect.reply(dialect.text("a"), Gate()))
    turn = shared.begin().until("a")
    shared.client.stop(turn.accepted.request_id)
    assert turn.to_end().ending[0] == "STOPPED"
    assert turn.cost is None
    assert shared.provider.calls[0].was_abandoned()


def test_a_rate_limit_is_retried(shared, dialect):
    shared.provider.script(http_error(429, Retry_After="0"))
    assert run(shared, dialect, dialect.text("a"), *dialect.end("stop")).ending[0] == "COMPLETED"


def test_structured_output_is_asked_for_and_checked(shared, dialect):
    texts = '{"city": "Paris"}', '{"city": 1}', "Paris"
    endings = [run(shared, dialect, dialect.text(t), *dialect.end("stop"), json_schema=SCHEMA).ending for t in texts]
    assert endings == [("COMPLETED", ""), *[("FAILED", "SCHEMA_MISMATCH")] * 2]
    assert SCHEMA in json.dumps(shared.provider.calls[0].body)
