"""Where prices come from, and that a hold is a true but not a wasteful worst case."""

import math
import shutil
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penny.budget.pricing import Prices, Rates, cost_micros, worst_case_micros
from penny.errors import Reason
from penny.v1 import assistant_pb2 as pb
from tests.support.home import refusal
from tests.support.provider import DONE, Reply, chunk, usage

UNPRICED = {"input_price": None, "output_price": None}


def hold(shared, text="hi", **settings):
    shared.configure(**settings)
    return shared.preview(text).hold_micros


def listed_micros(provider, model, **tokens):
    price = genai_prices.calc_price(
        genai_prices.Usage(**tokens), model, provider_id=provider, genai_request_timestamp=datetime.now(UTC)
    )
    return math.ceil(price.total_price * 1_000_000)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "gpt-5.5"},  # Loopback may be a gateway that charges anything.
        {"base_url": "https://api.openai.com/v1", "model": "no-such-model"},
        {"base_url": "https://api.cerebras.ai/v1", "model": "qwen-3-coder-480b"},  # Listed, with no prices.
        {"base_url": "https://api.openai.com/v1", "model": "gpt-5.5", "extra_body": {"service_tier": "priority"}},
        {"protocol": "ollama", "model": "gpt-oss:120b-cloud"},
        {"protocol": "ollama", "base_url": "https://ollama.com", "model": "gpt-oss"},
    ],
)
def test_an_unknown_price_is_never_free(shared, settings):
    error = refusal(hold, shared, **UNPRICED, **settings)
    assert error.reason == Reason.PRICE_UNKNOWN
    for line in ("[profiles.test]", "input_price =", "output_price ="):
        assert line in error.message


def test_ollama_and_an_explicit_zero_are_free(shared):
    assert hold(shared, protocol="ollama", **UNPRICED) == hold(shared, input_price=0, output_price=0) == 0


@pytest.mark.parametrize("prompt_tokens", [1000, 300_000])
def test_listed_prices_agree_with_the_library_across_tiers_and_caches(penny, provider, prompt_tokens):
    penny.configure(preset="openai", model="gpt-5.6-sol", **UNPRICED)
    details = {"cached_tokens": 600, "cache_write_tokens": 300}
    counts = usage(prompt_tokens, 50, prompt_tokens_details=details, completion_tokens_details={"reasoning_tokens": 30})
    provider.script(Reply([chunk("a"), chunk(finish="stop"), counts, DONE]))
    cost = penny.ask().cost
    expected = {"input_tokens": prompt_tokens, "cache_read_tokens": 600, "cache_write_tokens": 300, "output_tokens": 50}
    assert cost == listed_micros("openai", "gpt-5.6-sol", **expected)


@pytest.mark.parametrize(
    ("settings", "cost"),
    [
        ({}, 1000 + 10),
        ({"preset": "openai"}, 900 + 125 + 10),
        ({"cached_input_price": 0.1, "cache_write_price": 3}, 100 + 80 + 300 + 10),
    ],
)
def test_omitted_cache_prices(shared, settings, cost):
    shared.configure(**settings)
    counts = usage(1000, 5, prompt_tokens_details={"cached_tokens": 800, "cache_write_tokens": 100})
    shared.provider.script(Reply([chunk("a"), chunk(finish="stop"), counts, DONE]))
    assert shared.ask().cost == cost


def test_a_prompt_past_a_tier_is_held_at_the_higher_rate(shared):
    settings = {"preset": "openai", "model": "gpt-5.6-sol", "max_context_chars": 400_000, **UNPRICED}
    worst = {"input_tokens": 300_000, "cache_write_tokens": 300_000, "output_tokens": 8192}
    assert hold(shared, "x" * 300_000, **settings) >= listed_micros("openai", "gpt-5.6-sol", **worst)


@pytest.mark.parametrize(("text", "tokens"), [("a" * 900, 900), ("😀" * 900, 3600), ("\ufdfa" * 900, 33 * 900)])
def test_a_hold_covers_a_token_for_every_byte_and_little_more(shared, text, tokens):
    assert tokens + 200 <= hold(shared, text, max_output_tokens=100) <= tokens + 16 + 1000 + 200


def test_uncapped_reasoning_is_held_for_the_whole_window(shared):
    xai = {"base_url": "https://api.x.ai/v1", "model": "grok-4.7"}
    assert hold(shared, **xai) >= 500_000 * 2
    assert hold(shared, **xai, max_reasoning_tokens=1000) < 20_000
    assert "context_tokens" in refusal(hold, shared, **xai | {"model": "grok-unlisted"}).message


@pytest.mark.parametrize(
    ("preset", "model"),
    [
        ("openai", "gpt-6-astra"),
        ("openai", "gpt-6.3-astra"),
        ("anthropic", "claude-fable-5"),
        ("anthropic", "claude-opus-5-6"),
        ("gemini", "gemini-4-argon"),
        ("deepseek", "deepseek-v4-pro"),
    ],
)
def test_the_defaults_admit_a_flagship_turn_after_ten_were_stopped(shared, preset, model):
    assert 0 < 11 * hold(shared, "word " * 400, preset=preset, model=model, **UNPRICED) <= 5_000_000


def test_default_bounds_shrink_to_a_small_models_window(shared):
    shared.configure(preset="openai", model="gpt-4", **UNPRICED)
    assert shared.preview().max_context_chars < 8192 * 4


RATES = st.builds(Rates, *[st.decimals(0, 100, places=3)] * 5)


@given(RATES, RATES, st.data())
def test_no_usage_within_the_bounds_costs_more_than_the_hold(base, tier, data):
    prices = Prices(base, ((500, tier),), 7)
    total_in, total_out = data.draw(st.integers(0, 1000)), data.draw(st.integers(0, 100))
    cached = data.draw(st.integers(0, total_in))
    used = pb.Usage(
        input_tokens=total_in,
        output_tokens=total_out,
        cached_input_tokens=cached,
        cache_write_tokens=data.draw(st.integers(0, total_in - cached)),
        reasoning_tokens=data.draw(st.integers(0, total_out)),
    )
    assert cost_micros(prices, used) <= worst_case_micros(prices, 1000, 100)


def test_a_fraction_of_a_micro_rounds_up():
    assert cost_micros(Prices(Rates(*[Decimal("0.001")] * 5)), pb.Usage(input_tokens=1)) == 1


def test_an_upgraded_table_applies_without_a_restart(home):
    package = home.scratch / "site/genai_prices"
    shutil.copytree(Path(genai_prices.__file__).parent, package)
    home.env["PYTHONPATH"] = str(package.parent)
    home.configure(preset="openai", model="gpt-4o-mini", **UNPRICED)
    assert home.start().ask().cost == listed_micros("openai", "gpt-4o-mini", input_tokens=10, output_tokens=5)
    table = (package / "data.py").read_text()
    (package / "data.py").write_text("raise ImportError")
    assert "Reinstall the genai-prices" in refusal(home.ask).message
    dearer = "ModelPrice(input_mtok=Decimal(7), output_mtok=Decimal(9))"
    (package / "data.py").write_text(f"{table}\nfor p in providers:\n for m in p.models: m.prices = {dearer}\n")
    assert home.ask().cost == 10 * 7 + 5 * 9


def test_prices_follow_the_date_and_the_time_of_day(home):
    home.set_clock("2025-01-01T00:00+00:00")
    home.start("clock")
    for provider, model, times in (
        ("deepseek", "deepseek-chat", ("2025-06-01T16:29:59", "2025-06-01T16:30", "2025-06-02T00:30")),
        ("openai", "o3", ("2025-06-09T23:59:59", "2025-06-10T00:00", "2025-12-01T00:00", "2025-05-01T00:00")),
    ):
        home.configure(preset=provider, model=model, **UNPRICED)
        rates = set()
        for when in (datetime.fromisoformat(f"{time}+00:00") for time in times):
            home.set_clock(when.isoformat())
            rate = home.client.call(pb.ListProfilesRequest(), pb.ListProfilesResponse).profiles[0].input_price
            million = genai_prices.Usage(input_tokens=1_000_000)
            listed = genai_prices.calc_price(million, model, provider_id=provider, genai_request_timestamp=when)
            assert rate == float(listed.total_price), (model, when)
            rates.add(rate)
        assert len(rates) == 2
