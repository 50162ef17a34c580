"""Other models of a provider, options for one turn, and what later prompts hold."""

import json

import pytest

from penny.errors import Reason
from tests.support.home import refusal
from tests.support.provider import answer

LISTED = {"preset": "openai", "model": "gpt-5.5", "input_price": None, "output_price": None}
FREE_SERVER = {"preset": "llamacpp", "input_price": 0, "output_price": 0}


def models_sent(provider):
    return [call.body["model"] for call in provider.calls]


def test_another_model_has_its_own_price_and_stays_with_the_conversation(penny, provider):
    penny.configure(**LISTED | {"input_price": 0, "output_price": 0}, budget={"daily": 3})
    first = penny.ask(profile="test:gpt-5.4", conversation="c")
    penny.ask(conversation="c")
    penny.ask(conversation="c", profile="test")
    assert models_sent(provider) == ["gpt-5.4", "gpt-5.4", "gpt-5.5"]
    assert (first.accepted.profile, first.accepted.model) == ("test", "gpt-5.4")
    assert penny.budget().profiles[0].daily.spent_micros == 2 * first.cost > 0


@pytest.mark.parametrize(
    ("settings", "model"), [({}, "n"), (LISTED, "no-such-model"), (FREE_SERVER | {"protocol": "ollama"}, "big:cloud")]
)
def test_an_unpriced_model_is_still_refused(shared, settings, model):
    shared.configure(**settings)
    assert refusal(shared.ask, profile=f"test:{model}").reason == Reason.PRICE_UNKNOWN


def test_a_free_local_server_is_free_for_any_model(shared):
    shared.configure(**FREE_SERVER)
    assert shared.ask(profile="test:qwen3:8b").cost == 0
    assert models_sent(shared.provider) == ["qwen3:8b"]


def test_a_bare_model_name_needs_one_profile_that_has_it(shared):
    others = {"other": shared.profile(model="a:b"), "role": {"extends": "other", "system": "Be blunt."}}
    shared.configure(others=others | {"twin": shared.profile()})
    assert shared.ask(profile="a:b").accepted.profile == "other"
    assert "test, twin" in refusal(shared.ask, profile="m").message
    assert refusal(shared.ask, profile="test:").reason == Reason.INVALID_INPUT


def test_options_last_one_turn_and_are_part_of_its_content(penny, provider):
    options = ["temperature=0.3", "max_output_tokens=77", "reasoning_effort=low"]
    first = penny.ask(conversation="c", request_id="r", options=options)
    penny.ask(conversation="c")
    sent = [
        [call.body.get(name) for name in ("temperature", "max_tokens", "reasoning_effort")] for call in provider.calls
    ]
    assert sent == [[0.3, 77, "low"], [None, 8192, None]]
    assert penny.ask(conversation="c", request_id="r", options=options[::-1]) == first
    assert refusal(penny.ask, conversation="c", request_id="r").details["field"] == "options"


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("max_tokens=5", "max_output_tokens"),
        ("base_url=http://127.0.0.1:9", "there is no option"),
        ("temperature=9", "temperature"),
        ("temperature=nan", "temperature"),
        ("max_output_tokens=many", "max_output_tokens"),
        ("temperature", "no value"),
    ],
)
def test_a_bad_option_is_named(shared, option, words):
    assert words in refusal(shared.ask, options=[option]).message


def test_history_chars_keeps_a_long_chat_short_but_the_previous_turn_whole(penny, provider):
    penny.configure(max_context_chars=400_000, history_chars=10_000)
    for number in range(30):
        assert penny.ask(f"{number} " + "plain words " * 80, conversation="c").accepted.context_chars <= 11_000
    with_log = penny.ask(log := "a line of the log\n" * 9000, conversation="c")
    assert with_log.accepted.context_chars > len(log) + 3000
    penny.ask("What failed?", conversation="c")
    assert provider.calls[-1].texts[0].endswith(log)
    assert penny.ask("Thanks", conversation="c").accepted.context_chars <= 11_000


def test_a_refused_turn_is_left_out_of_later_prompts(shared):
    shared.provider.script(answer("Half of a", finish="content_filter"))
    conversation = shared.ask("A declined question").accepted.conversation
    shared.ask("An unrelated one", conversation=conversation)
    assert shared.provider.calls[1].texts == ["An unrelated one"]


@pytest.mark.parametrize(
    ("shown", "sent_back"),
    [
        ("Let me see.\n</think>\n\nParis.", "Paris."),
        ("Close it with `</think>` and go on.", "Close it with `</think>` and go on."),
        ("Write:\n<think>\nhm\n</think>\nthen answer.", "Write:\n<think>\nhm\n</think>\nthen answer."),
    ],
)
def test_reasoning_that_had_no_opening_tag_is_never_sent_back(shared, shown, sent_back):
    shared.provider.script(answer(*shown.split("<")[:1], *(f"<{piece}" for piece in shown.split("<")[1:])))
    first = shared.ask()
    shared.ask(conversation=first.accepted.conversation)
    assert shared.provider.calls[1].texts[1] == sent_back
    assert shared.replay(first.accepted.request_id) == first


@pytest.mark.parametrize(("preset", "is_spelled"), [("llamacpp", True), ("deepseek", True), ("openai", False)])
def test_a_model_that_would_not_see_the_schema_gets_it_in_that_turns_prompt(shared, preset, is_spelled):
    shared.configure(preset=preset)
    shared.provider.script(answer("{}"))
    first = shared.ask(json_schema=(schema := json.dumps({"type": "object", "description": "in UPPERCASE"})))
    shared.ask(conversation=first.accepted.conversation)
    (sent,), later = (call.texts for call in shared.provider.calls)
    assert (schema in sent) == is_spelled
    assert later[0] == "hi"
    assert shared.preview("", request_id=first.accepted.request_id).messages[0].text == sent
