"""What a request holds, by provider and model."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from penny.budget.pricing import FREE, Prices
from penny.config.loader import ConfigFile
from penny.model.parts import Message
from penny.providers.resolve.routes import Route
from penny.providers.wire.builders import chat_request
from penny.providers.wire.claude_schema import claude_schema
from penny.providers.wire.decoding import Call
from tests.providers.sending import converse, last_body, use

COUNT = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
TREE = {"$ref": "#/$defs/t", "$defs": {"t": {"type": "array", "items": {"$ref": "#/$defs/t"}}}}
SHOWN = {"type": "adaptive", "display": "summarized"}
LISTED = {"input_price": None, "output_price": None}


def holding(member, **more):
    return {"type": "object", "properties": {"a": member}, "required": ["a"], **more}


def with_recall(shared, preset, model, **settings):
    use(shared, preset, model, max_context_chars=6000, **settings)
    return converse(shared, [f"Crate{n % 3} is here. " + "It is a heavy thing to lift. " * 10 for n in range(24)])[-1]


def test_new_gpt_marks_earlier_questions_and_never_the_recall(shared):
    body = with_recall(shared, "openai", "gpt-6.3-astra")
    marked = ["prompt_cache_breakpoint" in json.dumps(message) for message in body["messages"]]
    assert marked[-5:] == [True, False, True, False, False]
    assert body["prompt_cache_options"] == {"mode": "explicit"}


@pytest.mark.parametrize(
    ("preset", "model", "extra_body"),
    [
        ("openai", "gpt-5.5", {}),
        ("vllm", "gpt-6-luna", {}),
        ("openai", "gpt-6-luna", {"prompt_cache_options": {"mode": "explicit"}}),
    ],
)
def test_no_breakpoint_goes_to_older_gpt_or_against_the_owners_cache_mode(shared, preset, model, extra_body):
    assert "breakpoint" not in json.dumps(with_recall(shared, preset, model, extra_body=extra_body))


@pytest.mark.parametrize("model", ["anthropic/claude-opus-5.5", "qwen/qwen3-max"])
def test_openrouter_gets_cache_marks_for_models_that_need_them(shared, model):
    body = last_body(shared, "openrouter", model, turns=2, system="Be brief.")
    assert ["cache_control" in json.dumps(message) for message in body["messages"]] == [True, False, True, False]


@pytest.mark.parametrize("preset", ["mistral", "openai", "openrouter"])
def test_a_conversation_keeps_one_cache_key(shared, preset):
    use(shared, preset, "m")
    first, second, other = (body["prompt_cache_key"] for body in converse(shared, "ab") + converse(shared, "c"))
    assert first == second
    assert first != other


def test_claude_gets_a_schema_as_its_sdk_would_rewrite_it(shared):
    from anthropic import transform_schema

    body = last_body(shared, "anthropic", "claude-opus-5-6", json_schema=json.dumps(COUNT))
    expected = transform_schema(COUNT)
    expected["properties"]["n"]["description"] = '{"minimum": 1}'
    assert body["output_config"]["format"]["schema"] == expected


def test_claudes_answer_is_checked_against_the_original_schema(shared):
    use(shared, "anthropic", "claude-opus-5-6", says=lambda: '{"n": 0}')
    assert shared.ask(json_schema=json.dumps(COUNT)).ending == ("FAILED", "SCHEMA_MISMATCH")


def test_claude_gets_the_rewritten_schema_through_openrouter_too(shared):
    body = last_body(shared, "openrouter", "anthropic/claude-opus-5.5", json_schema=json.dumps(COUNT))
    assert body["response_format"]["json_schema"]["schema"] == claude_schema(COUNT)


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        (holding({"type": "string", "maxLength": 3, "pattern": "^(?=a)", "format": "iri"}), {"a": "a"}),
        (holding({"type": "array", "items": COUNT, "minItems": 2}), {"a": [{"n": 1}, {"n": 2}]}),
        (holding({"oneOf": [COUNT, {"type": "null"}]}), {"a": None}),
        (holding({"type": ["integer", "null"], "not": {"const": 1}}), {"a": 2}),
        (holding({"allOf": [{"$ref": "#/definitions/c"}]}, definitions={"c": COUNT}), {"a": {"n": 1}}),
        (holding({"type": "string", "enum": ["x", "y"]}, additionalProperties=False), {"a": "y"}),
        ({"properties": {"minimum": {"const": 1}, "$ref": {"type": "boolean"}}}, {"minimum": 1, "$ref": True}),
    ],
)
def test_a_schema_for_claude_has_only_supported_keywords_and_allows_a_right_answer(schema, answer):
    def check(node):
        supported = "type enum anyOf properties required additionalProperties items minItems title description"
        assert node.keys() <= set(supported.split())
        assert node.get("minItems", 0) <= 1
        assert node.get("additionalProperties") is (False if "properties" in node else None)
        for member in [
            *node.get("properties", {}).values(),
            *node.get("anyOf", ()),
            *filter(None, [node.get("items")]),
        ]:
            check(member)

    check(rewritten := claude_schema(schema))
    Draft202012Validator(rewritten).validate(answer)


@pytest.mark.parametrize(
    "schema",
    [
        TREE,
        {},
        {"type": "object"},
        holding(True),
        holding({"type": "object", "additionalProperties": {"type": "string"}}),
        holding({"enum": [[1], [2]]}),
        holding({"type": "string"}, required=["b"]),
        {"type": "object", "properties": {f"p{n}": {"type": "string"} for n in range(25)}},
        {
            "$ref": "#/$defs/d0",
            "$defs": {"d9": COUNT}
            | {
                f"d{n}": {
                    "properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abcdef"},
                    "required": [*"abcdef"],
                }
                for n in range(9)
            },
        },
    ],
)
def test_a_schema_that_claude_cannot_enforce_goes_in_the_prompt(shared, schema):
    body = last_body(shared, "anthropic", "claude-opus-5-6", json_schema=json.dumps(schema))
    assert "output_config" not in body
    assert body["messages"][-1]["content"].endswith(json.dumps(schema))


def test_a_schema_that_is_not_an_object_goes_in_openais_prompt(shared):
    body = last_body(shared, "openai", "gpt-6-luna", json_schema='{"type": "array"}')
    assert "response_format" not in body
    assert body["messages"][-1]["content"].endswith('{"type": "array"}')


def test_deepseek_gets_json_mode_and_one_copy_of_the_schema(shared):
    body = last_body(shared, "deepseek", "deepseek-flash", json_schema=json.dumps(COUNT))
    assert body["response_format"] == {"type": "json_object"}
    assert json.dumps(body["messages"]).count("minimum") == 1


@pytest.mark.parametrize(
    ("model", "asked", "thinking", "effort"),
    [
        ("claude-opus-5-6", None, SHOWN, None),
        ("claude-opus-5-6", "none", SHOWN, "low"),
        ("claude-opus-5-6", "4000", SHOWN, "medium"),
        ("claude-fable-5", "none", SHOWN, "low"),
        ("claude-sonnet-5-6", "none", SHOWN, "low"),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}, None),
        ("claude-opus-5", "none", {"type": "disabled"}, None),
        ("claude-haiku-5-5", "none", {"type": "disabled"}, None),
        ("claude-opus-4-8", None, None, None),
        ("claude-opus-4-8", "xhigh", SHOWN, "xhigh"),
        ("claude-sonnet-4-6", "xhigh", SHOWN, "high"),
        ("claude-haiku-4-5", "low", {"type": "enabled", "budget_tokens": 2048}, None),
        ("claude-haiku-4-5", "9000", {"type": "enabled", "budget_tokens": 7999}, None),
        ("claude-opus-4-5-20251101", "high", {"type": "enabled", "budget_tokens": 6000}, None),
    ],
)
def test_each_claude_gets_thinking_in_the_form_it_takes(shared, model, asked, thinking, effort):
    body = last_body(shared, "anthropic", model, reasoning_effort=asked, max_output_tokens=8000)
    assert body.get("thinking") == thinking
    assert body.get("output_config", {}).get("effort") == effort


def test_a_cap_with_no_room_for_claudes_least_budget_gets_no_thinking(shared):
    body = last_body(shared, "anthropic", "claude-haiku-4-5", reasoning_effort="low", max_output_tokens=1024)
    assert "thinking" not in body


def test_the_owners_own_thinking_is_not_mixed_with_pennys(shared):
    body = last_body(shared, "anthropic", "claude-opus-5", extra_body={"thinking": {"type": "disabled"}})
    assert body["thinking"] == {"type": "disabled"}


@pytest.mark.parametrize(
    ("model", "asked", "amount"),
    [
        ("gemini-4-neon", "none", {"thinkingLevel": "low"}),
        ("gemini-3.1-pro-preview", "0", {"thinkingLevel": "low"}),
        ("gemini-3.5-flash", "none", {"thinkingLevel": "minimal"}),
        ("gemini-3.5-flash", "500", {"thinkingBudget": 500}),
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
        ("gemini-2.5-flash", "low", {"thinkingBudget": 2048}),
        ("models/gemini-2.5-pro", "none", {"thinkingBudget": 1024}),
    ],
)
def test_each_gemini_gets_thinking_in_the_form_it_takes(shared, model, asked, amount):
    thinking = last_body(shared, "gemini", model, reasoning_effort=asked)["generationConfig"]["thinkingConfig"]
    assert {key: value for key, value in thinking.items() if key != "includeThoughts"} == amount


def test_deepseeks_thinking_is_turned_off_by_its_own_switch(shared):
    body = last_body(shared, "deepseek", "deepseek-flash", reasoning_effort="none")
    assert body["thinking"] == {"type": "disabled"}
    assert "reasoning_effort" not in body


@pytest.mark.parametrize(
    ("preset", "model", "asked", "sent"),
    [
        ("openai", "gpt-6.3-astra", "none", "low"),
        ("openai", "gpt-6-luna", "none", "none"),
        ("openai", "gpt-6-luna", "minimal", "low"),
        ("openai", "gpt-4.1", "high", None),
        ("openrouter", "anthropic/claude-opus-5.5", "none", "low"),
        ("groq", "openai/gpt-oss-120b", "none", "low"),
        ("groq", "qwen/qwen3.8-27b", "default", "default"),
        ("mistral", "mistral-medium-latest", "low", "high"),
        ("xai", "grok-4.5", "max", "high"),
        ("vllm", "m", "minimal", "minimal"),
    ],
)
def test_an_effort_that_the_model_lacks_becomes_the_nearest(shared, preset, model, asked, sent):
    body = last_body(shared, preset, model, reasoning_effort=asked, max_reasoning_tokens=0)
    assert body.get("reasoning_effort") == sent


@pytest.mark.parametrize(
    ("preset", "model", "effort", "sent"),
    [
        ("anthropic", "claude-opus-5-6", None, None),
        ("anthropic", "claude-opus-4-7", "none", None),
        ("anthropic", "claude-haiku-4-5", None, 1),
        ("anthropic", "claude-haiku-4-5", "low", None),
        ("openai", "gpt-6.3-astra", "none", None),
        ("openai", "gpt-6-luna", None, None),
        ("openai", "gpt-6-luna", "none", 1.25),
        ("openai", "gpt-5.4", None, 1.25),
        ("llamacpp", "m", "high", 1.25),
    ],
)
def test_temperature_goes_only_where_the_model_takes_it(shared, preset, model, effort, sent):
    assert last_body(shared, preset, model, reasoning_effort=effort, temperature=1.25).get("temperature") == sent


@pytest.mark.parametrize(
    ("preset", "store"), [("openai", False), ("azure", False), ("gemini", False), ("mistral", None), ("groq", None)]
)
def test_store_is_false_where_the_vendor_documents_it(shared, preset, store):
    assert last_body(shared, preset, "m").get("store") is store


def test_responses_replays_answers_as_final(shared):
    body = last_body(shared, "openai", "gpt-6-luna", "openai-responses", turns=2)
    assert [item.get("phase") for item in body["input"]] == [None, "final_answer", None]


def test_openrouters_max_price_is_the_profiles_own(shared):
    body = last_body(shared, "openrouter", "m", input_price=0.25, output_price=10)
    assert body["provider"] == {"max_price": {"prompt": "0.25", "completion": "10"}}


def test_openrouters_max_price_keeps_the_owners_routing(shared):
    routing = {"sort": "latency", "max_price": {"prompt": 0.5}}
    body = last_body(shared, "openrouter", "m", extra_body={"provider": routing})
    assert body["provider"] == {"sort": "latency", "max_price": {"prompt": 0.5, "completion": "2"}}


def test_openrouters_max_price_rises_for_a_prompt_that_can_reach_a_dearer_tier(shared):
    use(
        shared,
        "openrouter",
        "openai/gpt-6-luna",
        max_context_chars=400_000,
        limits={"per_turn": 50, "daily": 50},
        **LISTED,
    )
    short, long = (converse(shared, [text])[0]["provider"]["max_price"] for text in ("hi", "word " * 60_000))
    assert float(long["prompt"]) > float(short["prompt"])
    assert float(long["completion"]) > float(short["completion"])
    assert short["request"] == "0"


def test_openrouters_max_price_allows_a_fee_that_was_held():
    """The price table lists no chat model with a fee there, so the route is made by hand."""
    profile = (
        ConfigFile(Path()).parse('[profiles.p]\nprotocol = "openai"\npreset = "openrouter"\nmodel = "m"').profile("p")
    )
    route = Route(profile, Prices(FREE.base, per_request_micros=5000), 1000, 10, 10, None)
    _, body = chat_request(Call(route, "k", [Message.of("user", "hi")]))
    assert body["provider"]["max_price"]["request"] == "0.005"
