"""Setting up profiles and keys, with and without questions."""

import stat
import tomllib

from tests.support.dialects import speak
from tests.support.provider import answer, http_error, json_reply

MODELS = json_reply({"data": [{"id": "small"}, {"id": "large"}]})


def config(home):
    return tomllib.loads(home.paths.config.read_text())


def test_setup_asks_for_key_model_price_and_budget(home, provider):
    home.paths.config.unlink()
    provider.script(http_error(401, "wrong: sk-first"), MODELS)
    answers = ["other", provider.url, "sk-first", "y", "sk-second", "sm", "1", "lots", "3", "15", "", "1.50", ""]
    result = home.cli("setup", stdin="\ufeff" + "\r\n".join(answers) + "\r\n")
    assert result.returncode == 0
    assert "sk-" not in result.stderr + result.stdout
    profile = {"protocol": "openai", "base_url": provider.url, "model": "small", "input_price": 3, "output_price": 15}
    budget = {"per_turn": 2, "daily": 1.5, "monthly": 50}
    assert config(home) == {"default_profile": "custom", "profiles": {"custom": profile}, "budget": budget}
    assert "# dollars per million tokens" in home.paths.config.read_text()
    home.ok("daemon", "stop")
    assert home.ok("hi") == "Hello there.\n"
    assert provider.calls[-1].headers["authorization"] == "Bearer sk-second"
    assert home.files_holding("sk-second") == ["custom"]
    assert stat.S_IMODE((home.paths.keys / "custom").stat().st_mode) == 0o600


def test_setup_without_a_key_offers_a_running_ollama_or_an_embedded_model(home, provider):
    home.paths.config.unlink()
    home.env["OLLAMA_HOST"] = provider.origin.removeprefix("http://")
    provider.script(json_reply({"models": [{"name": "qwen3:8b"}]}), http_error(404))
    assert "3,425 MB download" in home.cli("setup", stdin="none\n\n").stderr
    assert config(home)["profiles"]["ollama"]["model"] == "qwen3:8b"
    home.ok("setup", stdin="none\n\ny\n")
    assert config(home)["default_profile"] == "local"
    assert "1.7B" in config(home)["profiles"]["local"]["model"]


def test_an_abandoned_setup_changes_nothing(penny, provider):
    before = penny.paths.config.read_bytes()
    provider.script(MODELS)
    assert penny.cli("setup", stdin=f"other\n{provider.url}\nsk-1\n1\n").returncode == 2
    assert penny.paths.config.read_bytes() == before
    assert not penny.paths.keys.exists()


def test_edits_keep_comments_links_and_the_default(penny, provider):
    real = penny.scratch / "dotfiles.toml"
    real.write_text('\ufeff# mine\r\n[profiles.old] # the first\r\nprotocol = "ollama" # why not\r\nmodel = "m"\r\n')
    penny.paths.config.unlink()
    penny.paths.config.symlink_to(real)
    penny.ok(
        "profile",
        "add",
        "box",
        "--preset",
        "vllm",
        "--base-url",
        provider.url,
        "--model",
        "m",
        "--set",
        "temperature=0.5",
    )
    assert config(penny)["default_profile"] == "old"
    penny.ok("profile", "add", "pirate", "--extends", "box", "--system", 'Say "arr".')
    penny.ok("profile", "default", "pirate")
    assert penny.json("hi")[-1]["outcome"]["cost_micros"] == 0
    assert provider.calls[0].texts[0] == 'Say "arr".'
    assert provider.calls[0].body["temperature"] == 0.5
    penny.ok("profile", "disable", "local")
    penny.ok("profile", "disable", "pirate")
    assert "penny profile enable pirate" in penny.cli("hi").stderr
    penny.ok("profile", "enable", "pirate")
    assert all(comment in real.read_text() for comment in ("# mine", "# the first", "# why not"))
    listed = penny.json("profile", "list")[0]["profiles"]
    assert [(p["name"], p["enabled"]) for p in listed] == [
        ("old", True),
        ("box", True),
        ("pirate", True),
        ("local", False),
    ]


def test_a_bad_edit_names_its_cause_and_changes_nothing(penny):
    before = penny.paths.config.read_bytes()
    for words, code, cause in (
        ("add test --model m", 2, "already"),
        ("add openai", 2, "`model`"),
        ("add azure --model m", 2, "base_url"),
        ("add x --preset nope --model m", 2, "openrouter"),
        ("add x --model m --set temprature=1", 2, "temperature"),
        ("add ../x --model m", 2, "name"),
        ("default nope", 3, "test"),
    ):
        result = penny.cli("profile", *words.split())
        assert result.returncode == code, result.stderr
        assert cause in result.stderr
    assert penny.paths.config.read_bytes() == before


def test_a_preset_knows_its_price_and_asks_for_its_key(penny):
    result = penny.cli("profile", "add", "openai", "--model", "gpt-4o-mini")
    assert "$0.15 in, $0.60 out" in result.stderr
    assert "penny key set openai" in result.stderr
    assert "no price is known" in penny.cli("profile", "add", "ollama", "--model", "big:cloud").stderr


def test_keys(penny, provider):
    refused = penny.cli("key", "set", "test", "sk-oops")
    assert refused.returncode == 2
    assert "sk-oops" not in refused.stderr
    assert penny.cli("key", "set", "../escape", stdin="k").returncode == 2
    penny.ok("key", "set", "test", stdin="\ufeffsk-1\r\nuser: me\r\n")
    assert penny.ok("key", "list") == "test\n"
    penny.ask()
    assert "new address" in penny.cli("profile", "add", "test", "--replace", "--preset", "groq", "--model", "m").stderr
    penny.ok("key", "remove", "test")
    penny.ask()
    assert [call.headers.get("authorization") for call in provider.calls] == ["Bearer sk-1", None]


def test_a_key_command_runs_once_and_again_after_a_rejection(penny, provider):
    penny.configure(api_key_command=f"echo run >> {penny.scratch}/runs; wc -l < {penny.scratch}/runs")
    provider.script(answer("a"), http_error(401))
    for _ in range(3):
        penny.ask()
    assert [call.headers["authorization"] for call in provider.calls] == ["Bearer 1", "Bearer 1", "Bearer 2"]


def test_models_come_from_every_page(shared):
    speak(shared, shared.provider, "gemini")
    chat, embed = ({"supportedGenerationMethods": [method]} for method in ("generateContent", "embedContent"))
    shared.provider.script(
        json_reply({"models": [{"name": "models/b", **chat}, {"name": "models/e", **embed}], "nextPageToken": "a&b"}),
        json_reply({"models": [{"name": "models/a\x1b", **chat}]}),
    )
    assert shared.ok("profile", "models") == "a␛\nb\n"
    assert shared.provider.calls[1].path == "/v1beta/models?pageSize=1000&pageToken=a%26b"


def test_a_key_never_follows_an_extended_profile_to_a_new_address(penny):
    penny.configure(others={"role": {"extends": "test"}})
    penny.ok("key", "set", "role", stdin="sk-1")
    assert "'role'" in penny.cli("profile", "add", "test", "--replace", "--preset", "groq", "--model", "m").stderr


def test_a_secret_in_the_address_is_hidden_too(shared):
    shared.configure(base_url=f"{shared.provider.url}?key=query-secret")
    shared.provider.default = lambda call: http_error(404, f"Cannot POST {call.path}")
    assert "completions?key=[hidden]" in shared.ask().outcome.message


def test_tables_out_of_order_and_dotted_ones_are_edited(penny):
    profile = 'protocol = "ollama"\nmodel = "m"\n'
    penny.paths.config.write_text(
        f"[profiles.a]\n{profile}[budget]\ndaily = 1\n[profiles.b]\n{profile}allow_key_over_http = true\n"
    )
    penny.ok("profile", "add", "n", "--preset", "vllm", "--model", "q")
    penny.ok("profile", "add", "b", "--preset", "vllm", "--model", "q", "--replace")
    assert config(penny)["profiles"]["b"] == config(penny)["profiles"]["n"]
    penny.paths.config.write_text('profiles.a.protocol = "ollama"\nprofiles.a.model = "m"\n')
    penny.ok("profile", "disable", "local")
    assert config(penny)["profiles"]["local"]["enabled"] is False


def test_setup_suggests_limits_that_admit_a_turn_and_asks_about_stops_last(penny, provider):
    provider.script(MODELS)
    answers = ["other", provider.url, "", "small", "200", "5000", "", "", "", "y", "estimate"]
    penny.ok("setup", stdin="\n".join(answers) + "\n")
    assert config(penny)["budget"]["stopped"] == "estimate"
    assert penny.ask("word " * 2000).accepted.profile == "custom"
