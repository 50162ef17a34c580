"""What is particular to one protocol, one provider, or one server that imitates another."""

import json
from pathlib import Path

import pytest

from penny.config.loader import ConfigFile
from penny.errors import Reason
from tests.support.dialects import DIALECTS, gemini, speak
from tests.support.home import refusal
from tests.support.provider import DONE, Reply, chunk, event, json_reply, usage

STOP = chunk(finish="stop")
COUNTS = {"prompt_tokens": 10, "completion_tokens": 5}
OK, NO_MARKER = "", "NO_COMPLETION_MARKER"
RESPONSES, ANTHROPIC, GEMINI = (DIALECTS[name] for name in ("openai-responses", "anthropic", "gemini"))


def finishing(**fields):
    return event({"choices": [{"delta": {}, "finish_reason": "stop"}], **fields})


def item(**fields):
    return event({"type": "response.output_item.added", "item": fields})


def completed(**counts):
    return event({"type": "response.completed", "response": {"usage": counts or None}})


# Each is the protocol and its steps, then the reason and the cost that they must give. The text is always "a".
CASES = {
    "text shares the finish chunk": ("openai", [chunk("a", "stop"), usage(), DONE], OK, 20),
    "usage repeats the finish reason": ("openai", [chunk("a"), STOP, finishing(usage=COUNTS), DONE], OK, 20),
    "usage shares the finish chunk": ("openai", [chunk("a"), finishing(usage=COUNTS), DONE], OK, 20),
    "usage absent": ("openai", [chunk("a"), STOP, DONE], OK, None),
    "groq usage": ("openai", [chunk("a"), finishing(x_groq={"usage": COUNTS}), DONE], OK, 20),
    "groq error": ("openai", [chunk("a"), finishing(x_groq={"error": "over_capacity"}), DONE], "PROVIDER_ERROR", None),
    "azure filter chunks": (
        "openai",
        [
            event({"id": "", "choices": []}),
            chunk("a"),
            STOP,
            event({"choices": [{"content_filter_results": {}}]}),
            usage(),
            DONE,
        ],
        OK,
        20,
    ),
    "null content": ("openai", [event({"choices": [{"delta": {"content": None}}]}), chunk("a"), STOP, DONE], OK, None),
    "mistral parts": (
        "openai",
        [chunk([{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "a"}]), STOP, DONE],
        OK,
        None,
    ),
    "no space after data": ("openai", [chunk("a").replace(b"data: ", b"data:"), STOP, b"data:[DONE]\n\n"], OK, None),
    "ollama's error as an empty chunk": ("openai", [chunk("a"), chunk("")], NO_MARKER, None),
    "xai reasoning outside completion": ("openai", [chunk("a"), STOP, usage(total_tokens=25), DONE], OK, 40),
    "commentary is not the answer": (
        "openai-responses",
        [
            item(type="message", phase="commentary"),
            RESPONSES.text("so"),
            item(type="message"),
            RESPONSES.text("a"),
            completed(),
        ],
        OK,
        None,
    ),
    "responses tool call": (
        "openai-responses",
        [RESPONSES.text("a"), item(type="function_call"), completed()],
        "TOOL_CALL",
        None,
    ),
    "responses refusal": (
        "openai-responses",
        [event({"type": "response.refusal.delta", "delta": "a"}), completed()],
        "FILTERED",
        None,
    ),
    "responses failed": (
        "openai-responses",
        [RESPONSES.text("a"), event({"type": "response.failed", "response": {"error": {"message": "x"}}})],
        "PROVIDER_ERROR",
        None,
    ),
    "completed at the cap": (
        "openai-responses",
        [RESPONSES.text("a"), completed(input_tokens=10, output_tokens=50)],
        "TOKEN_CAP",
        110,
    ),
    "anthropic reason with no stop": ("anthropic", [ANTHROPIC.text("a"), ANTHROPIC.end("stop")[0]], NO_MARKER, 160),
    "anthropic stop with no reason": ("anthropic", [ANTHROPIC.text("a"), ANTHROPIC.end("stop")[1]], NO_MARKER, None),
    "anthropic refusal": ("anthropic", [ANTHROPIC.text("a"), *ANTHROPIC.end("refusal")], "FILTERED", 160),
    "anthropic pause": ("anthropic", [ANTHROPIC.text("a"), *ANTHROPIC.end("pause_turn")], "UNEXPECTED_FINISH", 160),
    "gemini early stop, then the end": (
        "gemini",
        [*GEMINI.end("stop"), GEMINI.text("a"), *GEMINI.end("stop")],
        OK,
        160,
    ),
    "gemini early stop, then a cut": ("gemini", [*GEMINI.end("stop"), GEMINI.text("a")], NO_MARKER, None),
    "gemini filter": ("gemini", [GEMINI.text("a"), *GEMINI.end("RECITATION")], "FILTERED", 160),
    "gemini function": (
        "gemini",
        [gemini({"text": "a"}, {"functionCall": {"name": "f"}}, finishReason="STOP")],
        "TOOL_CALL",
        None,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_quirk(shared, name):
    protocol, steps, *expected = CASES[name]
    shared.provider.script(speak(shared, shared.provider, protocol, max_output_tokens=50).reply(*steps))
    turn = shared.ask()
    reason, cost = expected
    assert turn.text == "a"
    assert turn.outcome.reason == reason
    assert turn.cost == cost


def test_lm_studio_overflows_with_status_200(shared):
    shared.provider.script(json_reply({"error": "too long"}), Reply([STOP, DONE]))
    assert "too long" in shared.ask().outcome.message
    assert shared.ask().ending == ("FAILED", "EMPTY_ANSWER")


def test_gemini_blocks_a_prompt_with_status_200(shared):
    dialect = speak(shared, shared.provider, "gemini")
    shared.provider.script(dialect.reply(event({"promptFeedback": {"blockReason": "SAFETY"}})))
    assert "blocked the prompt (SAFETY)" in shared.ask().outcome.message


def second_request(shared, protocol, **settings):
    dialect = speak(shared, shared.provider, protocol, api_key_command="echo k", max_output_tokens=9, **settings)
    shared.provider.default = lambda call: dialect.reply(dialect.text("two"), *dialect.end("stop"))
    shared.ask("three", conversation=shared.ask("one").accepted.conversation)
    return shared.provider.calls[-1]


@pytest.mark.parametrize(
    ("protocol", "preset", "present", "absent"),
    [
        ("openai", None, {"max_tokens": 9, "reasoning_effort": "low"}, "max_completion_tokens"),
        ("openai", "openai", {"max_completion_tokens": 9, "service_tier": "default"}, "max_tokens"),
        ("openai", "deepseek", {"max_tokens": 9}, "max_completion_tokens"),
        ("openai", "mistral", {"max_tokens": 9}, "stream_options"),
        ("openai", "groq", {"max_completion_tokens": 9}, "max_tokens"),
        ("openai", "openrouter", {"plugins": [{"id": "context-compression", "enabled": False}]}, "max_tokens"),
        ("openai-responses", None, {"store": False, "reasoning": {"effort": "low", "summary": "auto"}}, "truncation"),
        ("anthropic", None, {"output_config": {"effort": "low"}}, "temperature"),
        (
            "ollama",
            None,
            {"truncate": False, "shift": False, "options": {"num_predict": 9, "num_ctx": 16384}},
            "format",
        ),
    ],
)
def test_each_provider_gets_the_fields_it_obeys(shared, protocol, preset, present, absent):
    body = second_request(shared, protocol, preset=preset, reasoning_effort="low").body
    assert {name: body.get(name) for name in present} == present
    assert absent not in body


def test_azure_takes_its_key_in_its_own_header(shared):
    headers = second_request(shared, "openai", preset="azure").headers
    assert headers["api-key"] == "k"
    assert "authorization" not in headers


def test_anthropics_cache_breakpoints_end_at_the_stable_prefix(shared):
    body = second_request(shared, "anthropic", system="Be brief.").body
    marked = ["cache_control" in json.dumps(part) for part in (body["system"], *body["messages"])]
    assert marked == [True, False, True, False]


@pytest.mark.parametrize("body", [{"model": "x"}, {"max_tokens": 1}, {"n": 2}, {"options": {"num_predict": -1}}])
def test_extra_body_cannot_override_the_cap_or_the_model(shared, body):
    shared.configure(extra_body=body)
    assert refusal(shared.ask).reason == Reason.CONFIG_INVALID


def test_a_schema_counts_in_the_fingerprint_and_a_bad_one_costs_nothing(shared):
    schema = shared.scratch / "schema.json"
    schema.write_bytes(b'\xef\xbb\xbf{\r\n"type": "string"}')
    assert shared.cli("--id", "shaped", "--schema", schema, "hi").returncode == 1
    assert "json_schema" in refusal(shared.ask, request_id="shaped").message
    schema.write_text('{"type": "strung"}')
    assert shared.cli("--schema", schema, "hi").returncode == 2
    assert len(shared.provider.calls) == 1


@pytest.mark.parametrize(
    "schema",
    ['{"$ref": "#/$defs/no"}', '{"$id": "urn:x", "$ref": "other.json"}', '{"$schema": 5}', '{"title": "\\ud800"}'],
)
def test_a_schema_that_cannot_work_is_refused(shared, schema):
    assert refusal(shared.ask, json_schema=schema).reason == Reason.INVALID_INPUT


@pytest.mark.parametrize("protocol", ["anthropic", "openai-responses"])
def test_an_unknown_event_may_have_any_shape(shared, protocol):
    dialect = speak(shared, shared.provider, protocol)
    novel = event({"type": "novel", "delta": 1, "item": "x"})
    shared.provider.script(dialect.reply(novel, dialect.text("<think> is a tag"), *dialect.end("stop")))
    turn = shared.ask()
    assert turn.text == "<think> is a tag"
    assert turn.ending[0] == "COMPLETED"


@pytest.mark.parametrize(
    ("base_url", "preset"),
    [
        ("https://API.groq.com/openai/v1/", "groq"),
        ("https://mine.openai.azure.com/openai/v1", "azure"),
        ("https://api.openai.com.example.invalid/v1", ""),
    ],
)
def test_a_presets_host_brings_its_rules(base_url, preset):
    config = ConfigFile(Path()).parse(f'[profiles.p]\nprotocol = "openai"\nmodel = "m"\nbase_url = "{base_url}"')
    assert config.profile("p").preset.name == preset
