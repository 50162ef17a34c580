"""A server that rejects a field which Penny can do without is asked again without it."""

import json
from uuid import uuid4

import pytest

from tests.support.dialects import speak
from tests.support.provider import answer, http_error, json_reply

USE_OTHER_CAP = "Unsupported parameter: '{}' is not supported with this model. Use '{}' instead."
CAPS = ("max_tokens", "max_completion_tokens")


@pytest.fixture
def model():
    """The shared daemon remembers what each model's server rejected."""
    return uuid4().hex


def rejecting(shared, field, rejection=None, reply=None):
    rejection = rejection or http_error(400, f'json: unknown field "{field}"')
    shared.provider.default = lambda call: rejection if f'"{field}"' in json.dumps(call.body) else reply or answer("a")


def test_stream_options_is_dropped_and_that_is_remembered_for_the_model(shared, model):
    shared.configure(model=model, max_retries=0)
    rejecting(shared, "stream_options")
    turn = shared.ask()
    assert turn.ending == ("COMPLETED", "")
    assert turn.cost == 20
    shared.ask()
    shared.configure(model=f"{model}-other")
    shared.ask()
    assert ["stream_options" in call.body for call in shared.provider.calls] == [True, False, False, True, False]


def test_a_nested_field_is_dropped_but_never_from_the_schema(shared, model):
    dialect = speak(shared, shared.provider, "openai-responses", model=model, reasoning_effort="low")
    error = {"message": "Your organization must be verified to generate summaries.", "param": "reasoning.summary"}
    shared.provider.script(json_reply({"error": error}, 400), dialect.reply(dialect.text("{}"), *dialect.end("stop")))
    schema = {"type": "object", "properties": {"summary": {"type": "string"}}}
    assert shared.ask(json_schema=json.dumps(schema)).ending == ("COMPLETED", "")
    body = shared.provider.calls[1].body
    assert body["reasoning"] == {"effort": "low"}
    assert body["text"]["format"]["schema"] == schema


def test_a_422_that_names_cache_control_drops_every_breakpoint(shared, model):
    dialect = speak(shared, shared.provider, "anthropic", model=model, system="Be brief.")
    rejection = json_reply({"detail": [{"loc": ["body", "system", 0, "cache_control"], "msg": "Extra inputs"}]}, 422)
    rejecting(shared, "cache_control", rejection, dialect.reply(dialect.text("a"), *dialect.end("stop")))
    assert shared.ask(conversation=shared.ask().accepted.conversation).ending == ("COMPLETED", "")
    assert len(shared.provider.calls) == 3


@pytest.mark.parametrize(
    ("protocol", "settings", "field"),
    [
        ("openai", {}, "max_tokens"),
        ("openai", {"preset": "openai"}, "service_tier"),
        ("openai", {"preset": "openrouter"}, "plugins"),
        ("openai-responses", {}, "store"),
        ("ollama", {}, "truncate"),
        ("ollama", {}, "shift"),
        ("openai", {"temperature": 0.5}, "temperature"),
        ("openai", {"reasoning_effort": "low"}, "reasoning_effort"),
        ("openai", {"extra_body": {"prompt_cache_key": "mine"}}, "prompt_cache_key"),
    ],
)
def test_a_bound_or_a_field_of_the_owners_is_never_dropped(shared, model, protocol, settings, field):
    speak(shared, shared.provider, protocol, model=model, api_key_command="echo k", **settings)
    rejecting(shared, field)
    assert shared.ask().ending == ("FAILED", "REQUEST_REJECTED")
    assert len(shared.provider.calls) == 1


@pytest.mark.parametrize(
    "rejection",
    [
        http_error(500, "stream_options"),
        json_reply({"detail": [{"loc": ["body", "user"], "input": {"stream_options": {}}}]}, 422),
    ],
    ids=["it may have run", "it only quotes the request"],
)
def test_other_errors_that_mention_an_optional_field_are_not_retried(shared, model, rejection):
    shared.configure(model=model)
    shared.provider.script(rejection)
    assert shared.ask().ending[0] == "FAILED"
    assert len(shared.provider.calls) == 1


def test_a_field_whose_absence_did_not_help_is_sent_next_time(shared, model):
    shared.configure(model=model)
    shared.provider.script(*[http_error(400, "stream_options")] * 2)
    assert shared.ask().cost == 0
    shared.ask()
    assert ["stream_options" in call.body for call in shared.provider.calls] == [True, False, True]


@pytest.mark.parametrize(("preset", "sent", "wanted"), [(None, *CAPS), ("openai", *reversed(CAPS))])
def test_the_cap_goes_by_the_other_name_if_the_server_asks_for_it(shared, model, preset, sent, wanted):
    shared.configure(model=model, preset=preset, api_key_command="echo k", max_output_tokens=77)
    rejecting(shared, sent, http_error(400, USE_OTHER_CAP.format(sent, wanted)))
    assert shared.ask().ending == ("COMPLETED", "")
    assert shared.provider.calls[1].body[wanted] == 77


def test_the_cap_keeps_the_name_that_the_owner_gave_it(shared, model):
    rejecting(shared, "max_tokens", http_error(400, USE_OTHER_CAP.format(*CAPS)))
    shared.configure(model=model)
    shared.ask()
    shared.configure(model=model, output_cap_field="max_tokens")
    assert shared.ask().ending == ("FAILED", "REQUEST_REJECTED")
    assert len(shared.provider.calls) == 3
