"""Where prices come from, and that a hold is a true but not a wasteful worst case."""

import math
import shutil
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import genai_prices
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from penny.budget.charges import Report, charge
from penny.budget.pricing import Prices, Rates, cost_micros, worst_case_micros
from penny.errors import Reason
from penny.model.events import Usage
from penny.providers.resolve import price_gaps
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


RATES = st.builds(Rates, *[st.decimals(0, 100, places=3)] * 5)


@given(RATES, RATES, RATES, st.data())
def test_no_usage_within_the_bounds_costs_more_than_the_hold(base, tier, later, data):
    prices = Prices(base, ((500, tier),), 7, (), (("us", Decimal("1.1")),), (60, Prices(later)))
    served = prices.as_served("", data.draw(st.sampled_from(["", "us"])), data.draw(st.integers(0, 100)))
    total_in, total_out = data.draw(st.integers(0, 1000)), data.draw(st.integers(0, 100))
    cached = data.draw(st.integers(0, total_in))
    used = pb.Usage(
        input_tokens=total_in,
        output_tokens=total_out,
        cached_input_tokens=cached,
        cache_write_tokens=data.draw(st.integers(0, total_in - cached)),
        reasoning_tokens=data.draw(st.integers(0, total_out)),
    )
    assert cost_micros(served, used) <= worst_case_micros(prices, 1000, 100)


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


def test_a_turn_that_may_run_into_peak_hours_is_held_at_the_peak_price(home):
    home.set_clock("2027-01-04T23:00+00:00")
    home.start("clock")
    settings = {"preset": "deepseek", "model": "deepseek-v4-pro", **UNPRICED}
    off_peak = hold(home, **settings)
    home.set_clock("2027-01-05T00:59+00:00")
    assert hold(home, **settings) == pytest.approx(2 * off_peak, abs=2)
    assert hold(home, **settings, total_timeout_s=30) == off_peak
    assert home.ask().cost == math.ceil(10 * 0.66 + 5 * 1.98)


@pytest.mark.parametrize(("ended_ms", "cost"), [(59, 10), (60, 20)])
def test_a_call_that_ends_after_a_rise_is_charged_the_higher_price(ended_ms, cost):
    prices = Prices(Rates(*[Decimal(1)] * 5), rise=(60, Prices(Rates(*[Decimal(2)] * 5))))
    assert charge(Report(usage=Usage(input_tokens=10), ended_ms=ended_ms), prices, 20).micros == cost


def test_prices_frozen_by_0_1_0_are_still_read():
    stored = msgspec.msgpack.encode([["1"] * 5, [], 0])
    assert msgspec.msgpack.decode(stored, type=Prices) == Prices(Rates(*[Decimal(1)] * 5))


def described(shared, **settings):
    shared.configure(**UNPRICED | settings)
    return shared.client.call(pb.ListProfilesRequest(), pb.ListProfilesResponse).profiles[0]


@pytest.mark.parametrize(
    ("preset", "model", "prices"),
    [
        ("gemini", "models/gemini-4-neon", (3, 15)),
        ("mistral", "mistral-large-latest", (0.7, 2.1)),
        ("mistral", "mistral-medium", (1.5, 7.5)),
        ("mistral", "ministral-14b-latest", (0.2, 0.2)),
        ("anthropic", "claude-mythos-5-1", (10, 50)),
        ("openai", "gpt-daybreak-blue-latest", (5, 30)),
        ("xai", "grok-4.20-non-reasoning", (1.25, 2.5)),
        ("openrouter", "anthropic/claude-fable-5.2", (8, 40)),
        ("openrouter", "openai/gpt-6.2-sol", (2, 10)),
    ],
)
def test_aliases_and_models_that_the_table_lacks_are_priced(shared, preset, model, prices):
    profile = described(shared, preset=preset, model=model)
    assert (profile.input_price, profile.output_price) == prices


@pytest.mark.parametrize("other", sorted({*price_gaps.MOVED.values(), *price_gaps.UNLISTED.values()}))
def test_each_model_that_lends_its_price_is_in_the_table(other):
    assert listed_micros(*other.split("/"), input_tokens=1000) > 0


def test_openrouters_free_models_are_free(shared):
    assert hold(shared, preset="openrouter", model="x-ai/grok-4.1-fast:free", **UNPRICED) == 0


@pytest.mark.parametrize(
    ("preset", "model"),
    [
        ("anthropic", "claude-opus-5-7"),
        ("openai", "gpt-6.4-astra"),
        ("openrouter", "openrouter/auto"),
        ("openrouter", "openai/gpt-6.2-sol:online"),
        ("openrouter", "openai/gpt-6.2-sol:nitro"),
    ],
)
def test_a_model_is_not_priced_as_one_with_a_similar_name(shared, preset, model):
    assert refusal(hold, shared, preset=preset, model=model, **UNPRICED).reason == Reason.PRICE_UNKNOWN


@pytest.mark.parametrize(
    ("preset", "model", "extra"),
    [
        ("openai", "gpt-5-search-api", "searches"),
        ("gemini", "gemini-3-pro-image", "pictures"),
        ("gemini", "gemini-nano-banana-2.1", "pictures"),
        ("openrouter", "google/gemini-3-pro-image", "pictures"),
    ],
)
def test_a_model_billed_for_searches_or_pictures_needs_its_own_prices(shared, preset, model, extra):
    assert f"with its {extra}" in refusal(hold, shared, preset=preset, model=model, **UNPRICED).message
    assert hold(shared, preset=preset, model=model) > 0
