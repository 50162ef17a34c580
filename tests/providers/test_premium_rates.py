"""A service tier, a region or a request field that costs more is never booked at the list price."""

import pytest

from penny.errors import Reason
from tests.support.dialects import speak
from tests.support.home import refusal
from tests.support.provider import DONE, Reply, chunk, event

UNPRICED = {"input_price": None, "output_price": None}
GPT = {"preset": "openai", "model": "gpt-5.5", **UNPRICED}
CLAUDE = {"preset": "anthropic", "model": "claude-opus-5-6", **UNPRICED}
GEMINI = {"preset": "gemini", "model": "gemini-4-neon", **UNPRICED}


def hold(shared, **settings):
    shared.configure(**settings)
    return shared.preview().hold_micros


def served_at(tier):
    counts = {"choices": [], "service_tier": tier, "usage": {"prompt_tokens": 100, "completion_tokens": 1000}}
    return Reply([chunk("a"), chunk(finish="stop"), event(counts), DONE])


def served_in(region):
    counts = {"input_tokens": 100, "output_tokens": 1000, "service_tier": "standard", "inference_geo": region}
    return Reply(
        [
            event({"type": "message_start", "message": {"usage": counts}}),
            event({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "a"}}),
            event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1000}}),
            event({"type": "message_stop"}),
        ]
    )


@pytest.mark.parametrize(
    ("settings", "body", "field"),
    [
        (GEMINI, {"serviceTier": "priority"}, "serviceTier"),
        (GEMINI, {"service_tier": "PRIORITY"}, "service_tier"),
        (GPT, {"service_tier": "auto"}, "service_tier"),
        (GPT, {"prompt_cache_options": {"ttl": "12h"}}, "prompt_cache_options.ttl"),
        (GPT, {"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        (CLAUDE, {"fallbacks": [{"model": "claude-fable-5-2"}]}, "fallbacks"),
        (CLAUDE, {"speed": "fast"}, "speed"),
    ],
)
def test_a_premium_field_in_any_spelling_needs_the_profiles_own_prices(shared, settings, body, field):
    error = refusal(hold, shared, **settings, extra_body=body)
    assert error.reason == Reason.PRICE_UNKNOWN
    assert f"`{field}`" in error.message
    assert hold(shared, **settings | {"input_price": 9, "output_price": 9}, extra_body=body) > 0


@pytest.mark.parametrize(
    "body", [{"service_tier": "flex"}, {"prompt_cache_options": {"ttl": "30m"}}, {"reasoning": {"summary": "auto"}}]
)
def test_the_same_fields_pass_at_values_that_cost_no_more(shared, body):
    assert hold(shared, **GPT, extra_body=body) == pytest.approx(hold(shared, **GPT), rel=0.01)


@pytest.mark.parametrize(
    ("preset", "protocol", "tier"),
    [
        ("openai", "openai", "default"),
        ("azure", "openai", "default"),
        ("mistral", "openai", "standard_only"),
        ("anthropic", "anthropic", "standard_only"),
    ],
)
def test_the_tier_is_pinned_where_an_account_could_choose_a_dearer_one(shared, preset, protocol, tier):
    speak(shared, shared.provider, protocol, preset=preset)
    shared.provider.script(served_in("global") if protocol == "anthropic" else served_at("default"))
    shared.ask()
    assert shared.provider.calls[-1].body["service_tier"] == tier


@pytest.mark.parametrize("preset", ["openai", "azure"])
@pytest.mark.parametrize(("tier", "cost"), [("default", 30_500), ("priority", 76_250), ("flex", 15_250)])
def test_the_reported_tier_sets_the_price(shared, preset, tier, cost):
    shared.configure(**GPT | {"preset": preset})
    shared.provider.script(served_at(tier))
    assert shared.ask().cost == cost


def test_a_premium_tier_that_passes_the_hold_raises_later_holds(penny, provider):
    assert hold(penny, **GPT, max_output_tokens=1000) < 76_250
    provider.script(served_at("priority"))
    penny.ask()
    assert penny.ask().accepted.hold_micros >= 76_250


def test_a_tier_with_no_known_price_leaves_the_cost_unknown(penny, provider):
    penny.configure(**GPT)
    provider.script(served_at("scale"))
    assert penny.ask().cost is None


def test_a_profiles_own_prices_stand_for_any_tier(shared):
    shared.configure(preset="openai", model="gpt-5.5", extra_body={"service_tier": "scale"})
    shared.provider.script(served_at("scale"))
    assert shared.ask().cost == 2100


@pytest.mark.parametrize(("region", "cost"), [("global", 20_400), ("us", 22_440), ("moon", None)])
def test_the_reported_region_sets_the_price_and_the_hold_covers_it(penny, provider, region, cost):
    speak(penny, provider, "anthropic", **CLAUDE, max_output_tokens=1000)
    provider.script(served_in(region))
    turn = penny.ask()
    assert turn.cost == cost
    assert turn.accepted.hold_micros >= 1.1 * (512 * 5 + 1000 * 20)


@pytest.mark.parametrize(
    ("usual", "regional", "model"),
    [
        ("api.openai.com", "eu.api.openai.com", "gpt-6-luna"),
        ("api.mistral.ai", "api.eu.mistral.ai", "mistral-large-4"),
    ],
)
def test_a_regional_host_costs_a_tenth_more(shared, usual, regional, model):
    listed, dearer = (
        hold(shared, base_url=f"https://{host}/v1", model=model, **UNPRICED) for host in (usual, regional)
    )
    assert dearer == pytest.approx(1.1 * listed, abs=2)


@pytest.mark.parametrize("model", ["deepseek-v4-pro", "grok-4.7", "claude-opus-5-6"])
def test_azure_does_not_take_another_makers_price(shared, model):
    assert refusal(hold, shared, preset="azure", model=model, **UNPRICED).reason == Reason.PRICE_UNKNOWN
