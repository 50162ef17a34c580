"""Changing and removing profiles and limits."""

import tomllib

import pytest

from tests.support.home import refusal

A = 'protocol = "ollama"', 'model = "m"'
LAYOUTS = {
    "headers": "# top\n[profiles.a]\n{0}\n{1}\n[profiles.a.budget]\ndaily = 1\n\n# about b\n[profiles.b]\n{0}\n{1}\n",
    "dotted": "# top\nprofiles.a.{0}\nprofiles.a.{1}\n# about b\nprofiles.b.{0}\nprofiles.b.{1}\nbudget.daily = 4\n",
    "inline": "# top\n[profiles]\na = {{{0}, {1}}}\n# about b\nb = {{{0}, {1}}}\n",
    "nested": "# top\n# about b\nprofiles = {{a = {{{0}, {1}}}, b = {{{0}, {1}}}}}\n",
}


def config(home):
    return tomllib.loads(home.paths.config.read_text())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_can_be_edited_and_keeps_its_comments(shared, layout):
    shared.paths.config.write_text(LAYOUTS[layout].format(*A))
    shared.client.update_profile(name="a", settings=["temperature=0.5"])
    shared.client.set_limits(profile="a", monthly_micros=2_500_000)
    shared.client.set_limits(daily_micros=7_000_000)
    shared.client.add_profile(name="c", extends="b")
    assert config(shared)["profiles"]["a"]["temperature"] == 0.5
    assert config(shared)["profiles"]["a"]["budget"]["monthly"] == 2.5
    if layout == "headers":
        assert "# about b\n[profiles.b]" in shared.paths.config.read_text()
    shared.client.remove_profile(name="a")
    shared.client.remove_profile(name="c")
    assert config(shared) == {"budget": {"daily": 7}, "profiles": {"b": {"protocol": "ollama", "model": "m"}}}
    assert [line for line in shared.paths.config.read_text().splitlines() if line[:1] == "#"] == ["# top", "# about b"]


def test_set_takes_pairs_flags_and_unset(shared):
    shared.configure(max_retries=1)
    shared.ok(
        "profile", "set", "test", "temperature=0.5", "budget.daily=1", "--system", "true", "--unset", "max_retries"
    )
    assert config(shared)["profiles"]["test"] == shared.profile(temperature=0.5, budget={"daily": 1}, system="true")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"settings": ["temprature=1"]}, "did you mean `temperature`"),
        ({"settings": ["temperature=nan"]}, "temperature"),
        ({"settings": ["model.x=1"]}, "`model`"),
        ({"settings": ["temperature"]}, "KEY=VALUE"),
        ({"settings": ["model=n", "input_price=3"]}, "needs both"),
        ({"unset": ["model"]}, "model"),
        ({"unset": ["system"]}, "has no `system`"),
    ],
)
def test_an_invalid_change_changes_nothing(shared, change, cause):
    before = shared.paths.config.read_bytes()
    assert cause in refusal(shared.client.update_profile, name="test", **change).message
    assert shared.paths.config.read_bytes() == before


@pytest.mark.parametrize("change", ["model=n", "base_url=http://127.0.0.1:1/v1"])
def test_prices_stay_with_their_model_and_address(shared, change):
    assert shared.client.update_profile(name="test", settings=[change]).problem_reason == "PRICE_UNKNOWN"


def test_a_server_of_ones_own_stays_free(shared):
    shared.configure(preset="vllm", input_price=0, output_price=0)
    assert not shared.client.update_profile(name="test", settings=["model=n"]).problem


def test_an_heir_s_prices_do_not_pass_to_a_new_model(shared):
    shared.configure(others={"heir": {"extends": "test", "input_price": 5, "output_price": 5}})
    assert "'heir'" in refusal(shared.client.update_profile, name="test", settings=["model=n"]).message


@pytest.mark.parametrize(
    "key", [{"api_key_env": "K"}, {"api_key_command": "echo k"}, {"extra_headers": {"X-Api-Key": "k"}}]
)
def test_a_named_key_does_not_follow_a_new_address(shared, key):
    shared.configure(**key)
    move = {"name": "test", "settings": ["base_url=http://127.0.0.1:1/v1"]}
    assert "new address" in refusal(shared.client.update_profile, **move).message
    assert shared.client.update_profile(unset=list(key), **move).base_url == "http://127.0.0.1:1/v1"


def test_a_stored_key_stays_at_its_address_and_goes_with_its_profile(penny):
    penny.client.set_key(profile="test", key="sk-gone")
    moved = refusal(penny.client.update_profile, name="test", settings=["base_url=http://127.0.0.1:1/v1"])
    assert "new address" in moved.message
    assert "and its stored key.\nThe default is 'local'" in penny.cli("profile", "remove", "test").stderr
    assert penny.files_holding("sk-gone") == []


def test_a_parent_is_not_removed_and_a_lost_default_is_reported(shared):
    shared.configure(others={"heir": {"extends": "test"}, "b": shared.profile(), "c": shared.profile()})
    assert "extended by 'heir'" in refusal(shared.client.remove_profile, name="test").message
    assert "built in" in refusal(shared.client.remove_profile, name="local").message
    shared.client.remove_profile(name="heir")
    assert "no default profile now" in shared.cli("profile", "remove", "test").stderr


def test_budget_set_changes_only_what_it_names(shared):
    assert "stopped: estimate" in shared.ok("budget", "set", "--daily", "7.50", "--stopped", "estimate")
    shared.ok("budget", "set", "--per-turn", "0", "-m", "test")
    assert config(shared)["budget"] == {"daily": 7.5, "stopped": "estimate"}
    assert config(shared)["profiles"]["test"]["budget"] == {"per_turn": 0}
    assert "all profiles" in refusal(shared.client.set_limits, stopped="hold", profile="test").message
