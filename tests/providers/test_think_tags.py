"""Reasoning that a server leaves in the answer."""

import pytest

from tests.support.provider import Gate, answer, chunk

SCHEMA = '{"type": "object"}'
R1 = "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B"


def ask(shared, *deltas, finish="stop", **options):
    shared.provider.script(answer(*deltas, finish=finish))
    return shared.ask(**options)


@pytest.fixture(params=[list, lambda text: [text]], ids=["by character", "whole"])
def split(request):
    return request.param


def test_blanks_before_the_opening_tag_do_not_hide_the_block(shared, split):
    turn = ask(shared, *split("\n <think>private</think>\n\nParis"))
    assert turn.reasoning == "private"
    assert turn.text == "Paris"
    shared.ask(conversation=turn.accepted.conversation)
    assert "private" not in str(shared.provider.calls[1].body)


def test_an_ordinary_answer_keeps_its_leading_blanks(shared, split):
    assert ask(shared, *split("\n    <b>a</b>")).text == "\n    <b>a</b>"


def test_a_closing_tag_at_the_very_start_is_dropped(shared, split):
    assert ask(shared, *split("\n</think>\n\nParis")).text == "Paris"


@pytest.mark.parametrize("preset", ["openai", "openrouter", "groq"])
def test_a_literal_think_tag_on_a_hosted_preset_is_the_answer(shared, preset):
    shared.configure(preset=preset, api_key_command="echo k")
    turn = ask(shared, "<think>", " opens a block")
    assert turn.text == "<think> opens a block"
    assert turn.ending == ("COMPLETED", "")


def test_groq_leaves_the_reasoning_of_qwen_in_tags(shared):
    shared.configure(preset="groq", model="qwen/qwen3-32b", api_key_command="echo k")
    assert ask(shared, "<think>hm</think>Paris").text == "Paris"


def test_with_a_schema_prose_before_a_lone_closing_tag_is_reasoning(shared, split):
    turn = ask(shared, *split("the user wants {}</think>\n{}"), json_schema=SCHEMA)
    assert turn.reasoning == "the user wants {}"
    assert turn.text == "{}"
    assert turn.ending == ("COMPLETED", "")


def test_with_a_schema_json_may_hold_the_closing_tag(shared, split):
    assert ask(shared, *split('{"a": "</think>"}'), json_schema=SCHEMA).text == '{"a": "</think>"}'


def test_a_template_that_opens_the_block_is_known_by_the_models_name(shared, split):
    shared.configure(model=R1)
    turn = ask(shared, *split("a < b</think>Paris"))
    assert turn.reasoning == "a < b"
    assert turn.text == "Paris"


def test_held_text_is_the_answer_if_no_closing_tag_comes(shared):
    shared.configure(model=R1)
    assert ask(shared, "Par", "is <").text == "Paris <"


def test_held_text_that_the_cap_cuts_short_is_reasoning(shared):
    shared.configure(model=R1)
    turn = ask(shared, "Let me", finish="length")
    assert turn.reasoning == "Let me"
    assert turn.ending == ("FAILED", "EMPTY_ANSWER")


def test_a_stop_keeps_what_was_held_back(shared):
    shared.provider.script(answer(chunk("<think>a<"), Gate()))
    turn = shared.begin()
    turn.events.append(next(turn._stream))
    shared.client.stop(turn.accepted.request_id)
    assert turn.to_end().reasoning == "a<"


def test_a_lone_closing_tag_that_comes_before_anything_is_shown_ends_reasoning(shared):
    turn = ask(shared, "hm\n</think>\n\nParis")
    assert turn.reasoning == "hm\n"
    assert turn.text == "Paris"


@pytest.mark.parametrize("text", ["End it with </think> there.", "```\n</think>\n```", "Use <think>\n</think>\n"])
def test_an_answer_about_the_closing_tag_is_left_whole(shared, text):
    assert ask(shared, text).text == text


@pytest.mark.parametrize(
    ("settings", "first", "text", "schema"),
    [
        ({}, [], "Paris", None),
        ({}, [], '{"a"', SCHEMA),
        ({"model": R1}, [chunk(reasoning_content="hm")], "Paris", None),
        ({"model": R1, "reasoning_effort": "none"}, [], "Paris", None),
    ],
)
def test_an_ordinary_answer_is_not_held_back(shared, settings, first, text, schema):
    shared.configure(**settings)
    shared.provider.script(answer(*first, text, gate := Gate()))
    turn = shared.begin(**({"json_schema": schema} if schema else {})).until(text)
    gate.open()
    assert turn.to_end().text == text
