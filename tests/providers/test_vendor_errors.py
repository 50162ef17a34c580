"""Each vendor's own way of saying no: what it means, what it costs, and whether it is retried."""

import pytest

from tests.support.dialects import speak
from tests.support.provider import DONE, Reply, answer, chunk, event, http_error, json_reply, usage

OVERLOADED = event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})


def ask(shared, preset, *replies, **settings):
    protocol = "anthropic" if preset == "anthropic" else "openai"
    speak(shared, shared.provider, protocol, preset=preset, api_key_command="echo k", **settings)
    shared.provider.script(*replies)
    return shared.ask()


def openrouter_error(code, message="Provider returned error", **metadata):
    return {"error": {"code": code, "message": message, "metadata": metadata}}


def error_finish(**fields):
    return Reply(
        [chunk("a"), event({"choices": [{"delta": {"content": ""}, "finish_reason": "error"}], **fields}), DONE]
    )


def test_groqs_413_is_a_rate_limit_that_names_the_cap_and_is_not_retried(shared):
    message = "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 8263"
    turn = ask(shared, "groq", json_reply({"error": {"message": message, "code": "rate_limit_exceeded"}}, 413))
    assert turn.ending == ("FAILED", "RATE_LIMITED")
    assert "Lower max_output_tokens" in turn.outcome.message
    assert turn.cost == 0
    assert len(shared.provider.calls) == 1


def test_reasoning_that_uses_up_the_cap_advises_raising_max_output_tokens(shared):
    turn = ask(shared, "openai", answer(finish="length"))
    assert "Raise max_output_tokens" in turn.outcome.message


@pytest.mark.parametrize(
    ("preset", "status", "said", "reason"),
    [
        ("anthropic", 400, "You have reached your specified API usage limits.", "OUT_OF_CREDIT"),
        ("anthropic", 400, "You have reached your specified workspace API usage limits.", "OUT_OF_CREDIT"),
        ("xai", 403, "Your team has used all available credits or reached its spending limit.", "OUT_OF_CREDIT"),
        ("xai", 403, "Your key lacks access to this model.", "AUTH_FAILED"),
        ("xai", 400, "This model's maximum prompt length is 131072 but the request has more.", "CONTEXT_OVERFLOW"),
        ("groq", 413, "Request Entity Too Large", "CONTEXT_OVERFLOW"),
    ],
)
def test_spent_credit_and_long_prompts_get_their_own_labels(shared, preset, status, said, reason):
    assert ask(shared, preset, http_error(status, said), context_tokens=10_000).ending == ("FAILED", reason)


@pytest.mark.parametrize(
    "said",
    [
        "This model is only supported in v1/responses and not in v1/chat/completions.",
        "This is not a chat model and thus not supported in the v1/chat/completions endpoint.",
    ],
)
def test_a_responses_only_model_names_the_protocol_to_set(shared, said):
    assert 'protocol = "openai-responses"' in ask(shared, "openai", http_error(404, said)).outcome.message


@pytest.mark.parametrize(
    "reply",
    [
        json_reply(openrouter_error(503, "No provider meets your routing requirements"), 503, Retry_After="0"),
        json_reply(openrouter_error(503, error_type="provider_overloaded"), 503, Retry_After="0"),
        Reply([event(openrouter_error(503, error_type="provider_overloaded"))]),
    ],
)
def test_openrouter_with_no_provider_free_is_retried_and_costs_nothing(shared, reply):
    turn = ask(shared, "openrouter", reply, reply, max_retries=1)
    assert turn.ending == ("FAILED", "OVERLOADED")
    assert turn.cost == 0
    assert len(shared.provider.calls) == 2


def test_openrouter_with_no_upstream_at_the_held_price_names_the_prices_to_set(shared):
    error = openrouter_error(404, "No endpoints found that satisfy the max price for this request")
    turn = ask(shared, "openrouter", json_reply(error, 404))
    assert "Set input_price and output_price" in turn.outcome.message
    assert turn.cost == 0


@pytest.mark.parametrize("status", [400, 200])
def test_openrouters_metadata_gives_the_cause_of_an_overflow(shared, status):
    error = openrouter_error(400, error_type="context_length_exceeded", raw="9000 tokens > 8192")
    turn = ask(shared, "openrouter", json_reply(error, status))
    assert turn.ending == ("FAILED", "CONTEXT_OVERFLOW")
    assert "9000 tokens > 8192" in turn.outcome.message
    assert turn.cost == 0


@pytest.mark.parametrize(
    "metadata",
    [{"reasons": ["violence"], "flagged_input": "spend limit"}, {"patterns": ["x"]}, {"error_type": "refusal"}],
)
def test_openrouters_moderation_is_a_filter_and_not_a_bad_key(shared, metadata):
    turn = ask(shared, "openrouter", json_reply(openrouter_error(403, **metadata), 403))
    assert turn.ending == ("FAILED", "FILTERED")
    assert turn.cost == 0


@pytest.mark.parametrize(
    ("preset", "settings", "reply", "cost"),
    [
        ("openrouter", {}, error_finish(**openrouter_error(502)), 0),
        ("openrouter", {}, error_finish(), 0),
        ("openrouter", {}, Reply([chunk("a", "error"), usage(cost=0.001), DONE]), 1000),
        ("openrouter", {}, Reply([chunk("a", "error"), usage(is_byok=True), DONE]), 20),
        ("openrouter", {"model": "m:online"}, error_finish(), None),
        ("mistral", {}, error_finish(), None),
    ],
)
def test_an_error_finish_is_free_only_where_openrouter_says_so(shared, preset, settings, reply, cost):
    turn = ask(shared, preset, reply, **settings)
    assert turn.ending == ("FAILED", "PROVIDER_ERROR")
    assert turn.cost == cost


def test_anthropics_overload_as_the_first_event_is_retried(shared):
    dialect = speak(shared, shared.provider, "anthropic")
    turn = ask(shared, "anthropic", Reply([OVERLOADED]), dialect.reply(dialect.text("a"), *dialect.end("stop")))
    assert turn.ending == ("COMPLETED", "")
    assert len(shared.provider.calls) == 2


def test_anthropics_overload_after_the_message_began_may_have_been_billed(shared):
    turn = ask(shared, "anthropic", speak(shared, shared.provider, "anthropic").reply(OVERLOADED))
    assert turn.ending == ("FAILED", "PROVIDER_ERROR")
    assert turn.cost is None


@pytest.mark.parametrize(
    ("preset", "category", "text", "is_billed"),
    [
        ("anthropic", "cyber", "", False),
        ("anthropic", None, "", False),
        ("anthropic", "bio", "", True),
        ("anthropic", "cyber", "a", True),
        (None, "cyber", "", True),
    ],
)
def test_anthropics_refusal_is_explained_and_billed_by_category(shared, preset, category, text, is_billed):
    dialect = speak(shared, shared.provider, "anthropic", preset=preset, api_key_command="echo k")
    stop = {"stop_reason": "refusal", "stop_details": {"category": category, "explanation": "It could do harm."}}
    end = event({"type": "message_delta", "delta": stop, "usage": {"output_tokens": len(text)}})
    shared.provider.script(dialect.reply(*map(dialect.text, text), end, event({"type": "message_stop"})))
    turn = shared.ask()
    assert turn.ending == ("FAILED", "FILTERED")
    assert "It could do harm" in turn.outcome.message
    assert (turn.cost > 0) == is_billed
