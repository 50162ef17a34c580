"""The default caps and bounds suit each provider's current models."""

import tomllib

import pytest

from penny.config.presets import PRESETS, preset_for_url
from penny.v1 import assistant_pb2 as pb
from tests.support.provider import json_reply

UNPRICED = {"input_price": None, "output_price": None}
FLAGSHIPS = {
    "openai": ["gpt-6.3-astra", "gpt-6-astra", "gpt-6.2-sol", "gpt-6.1-terra", "gpt-6-luna"],
    "anthropic": ["claude-fable-5-2", "claude-mythos-5-1", "claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"],
    "gemini": ["gemini-4-argon", "gemini-4-neon", "gemini-4-hydrogen", "gemini-pro-latest", "gemini-flash-latest"],
    "openrouter": ["anthropic/claude-fable-5.2", "openai/gpt-6.3-astra", "google/gemini-4-argon", "x-ai/grok-4.7"],
    "groq": ["openai/gpt-oss-120b", "qwen/qwen3.8-27b"],
    "deepseek": ["deepseek-v4-pro", "deepseek-flash"],
    "mistral": ["mistral-large-latest", "mistral-medium-latest", "mistral-5-flash"],
    "xai": ["grok-4.7", "grok-4.6", "grok-4.5", "grok-4.3", "grok-4.20", "grok-4.20-non-reasoning"],
    "azure": ["gpt-6.3-astra", "gpt-6.2-sol"],
}


def described(shared, **settings):
    shared.configure(**settings)
    return shared.client.call(pb.ListProfilesRequest(), pb.ListProfilesResponse).profiles[0]


@pytest.mark.parametrize(
    ("settings", "chars"),
    [
        ({"preset": "anthropic", "model": "claude-opus-5-6", **UNPRICED}, 3 * (1_000_000 - 25_000)),
        ({"preset": "anthropic", "model": "claude-opus-5-6"}, 3 * (1_000_000 - 25_000)),
        ({"preset": "anthropic", "model": "claude-opus-5-6", "max_context_chars": 5000}, 5000),
        ({"preset": "gemini", "model": "gemini-pro-latest", **UNPRICED}, 3 * (1_048_576 - 25_000)),
        ({"preset": "openai", "model": "gpt-4", **UNPRICED}, 3 * (8192 - 2048)),
        ({"context_tokens": 2_000_000}, 4_000_000),
        ({"preset": "openai", "model": "unlisted"}, 100_000),
    ],
)
def test_the_default_prompt_bound_follows_the_window(shared, settings, chars):
    assert described(shared, **settings).max_context_chars == chars


@pytest.mark.parametrize(
    ("settings", "cap"),
    [
        ({"preset": "openai", "model": "gpt-6.3-astra"}, 25_000),
        ({"preset": "openrouter", "model": "anthropic/claude-opus-5.5"}, 25_000),
        ({"preset": "gemini", "model": "gemini-4-neon"}, 25_000),
        ({"preset": "openai", "model": "gpt-6.3-astra", "context_tokens": 40_000}, 10_000),
        ({"preset": "openai", "model": "gpt-6.3-astra", "max_output_tokens": 500}, 500),
        ({"preset": "openai", "model": "gpt-6-luna"}, 8192),
    ],
)
def test_a_model_that_always_reasons_gets_a_larger_default_cap(shared, settings, cap):
    assert described(shared, **settings).max_output_tokens == cap


def test_only_a_default_cap_may_be_lowered_for_the_least_hold(shared):
    def least(**settings):
        return described(shared, preset="openai", model="gpt-6.3-astra", **settings).least_hold_micros

    assert least() == least(max_output_tokens=8192)
    assert least(max_output_tokens=25_000) - least() == 2 * (25_000 - 8192)


def test_groqs_default_cap_fits_its_free_plan(shared):
    shared.configure(preset="groq", model="openai/gpt-oss-120b", **UNPRICED)
    shared.ask()
    assert shared.provider.calls[-1].body["max_completion_tokens"] == 4096


@pytest.mark.parametrize(
    ("settings", "holds_reasoning"),
    [
        ({"model": "grok-4.3"}, False),
        ({"model": "grok-4.3", "max_reasoning_tokens": 500_000}, False),
        ({"model": "x-ai/grok-4.3", "preset": "openrouter"}, False),
        ({"model": "grok-4.3", "extra_body": {"reasoning_effort": "high"}}, True),
        ({"model": "grok-4.7"}, True),
    ],
)
def test_an_effort_of_none_holds_no_reasoning_where_the_model_obeys_it(shared, settings, holds_reasoning):
    profile = described(shared, **{"preset": "xai", "reasoning_effort": "none"} | settings)
    assert (profile.least_hold_micros > 1_000_000) == holds_reasoning


@pytest.mark.parametrize(
    ("address", "preset"),
    [
        ("https://mine.services.ai.azure.com/openai/v1", "azure"),
        ("https://mine.cognitiveservices.azure.com/openai/v1", "azure"),
        ("https://mine.services.ai.azure.com/anthropic", ""),
        ("https://eu.api.openai.com/v1", "openai"),
        ("https://api.us.mistral.ai/v1", "mistral"),
        ("https://eu-west-1.api.x.ai/v1", "xai"),
        ("https://example.com/eu.api.openai.com", ""),
    ],
)
def test_a_providers_other_hosts_get_its_preset(address, preset):
    assert preset_for_url(address).name == preset


@pytest.mark.parametrize("preset", [name for name, preset in PRESETS.items() if not preset.is_local])
def test_each_flagship_admits_an_ordinary_turn_within_the_limits_that_setup_suggests(penny, provider, preset):
    """Setup would ask the real host for its models, so it is shown a local server with the flagship's least hold."""
    for model in FLAGSHIPS[preset]:
        flagship = {"preset": preset, "model": model, **UNPRICED}
        least = described(penny, **flagship).least_hold_micros
        assert least > 0, model
        penny.paths.config.unlink()
        provider.script(json_reply({"data": [{"id": "m"}]}))
        answers = ["other", provider.url, "", "1", "0", f"{least / 8192:.6f}", *[""] * 8]
        assert penny.cli("setup", stdin="\n".join(answers)).returncode == 0
        penny.configure(**flagship, limits=tomllib.loads(penny.paths.config.read_text())["budget"])
        preview = penny.preview("word " * 400)
        assert preview.hold_micros <= penny.budget().per_turn_micros, model
        assert preview.hold_micros <= penny.budget().daily.limit_micros, model
