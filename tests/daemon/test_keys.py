"""A key goes only to the host and account that it was given for."""

import resource

import pytest

from penny.errors import Reason
from penny.v1 import assistant_pb2 as pb
from tests.support.home import refusal
from tests.support.provider import Provider, http_error, json_reply


@pytest.fixture
def elsewhere():
    server = Provider()
    yield server
    server.close()


def set_key(home, name, key):
    return home.client.call(pb.SetKeyRequest(profile=name, key=key), pb.StoredKey)


def add(home, name, url, **fields):
    request = pb.AddProfileRequest(name=name, base_url=url, model="m", input_price=0, output_price=0, **fields)
    return home.client.call(request, pb.Profile)


def key_sent(home, provider, profile="test"):
    assert home.ask(profile=profile).ending == ("COMPLETED", "")
    return provider.calls[-1].headers.get("authorization")


def write_bare_key(home, name, key):
    """As 0.1.0 stored it."""
    home.paths.keys.mkdir(mode=0o700, exist_ok=True)
    (home.paths.keys / name).write_text(key + "\n")


def sources(secret, variable):
    return {
        "stored": {},
        "environment": {"api_key_env": variable},
        "command": {"api_key_command": f"echo {secret}"},
        "header": {"extra_headers": {"X-Api-Key": secret}},
    }


@pytest.mark.parametrize("childs", sources("", ""))
def test_a_child_that_names_any_key_source_inherits_none(home, provider, childs):
    home.env |= {"PARENT": "sk-parent", "CHILD": "sk-child"}
    home.start()
    parents = sources("sk-parent", "PARENT") | {"query": {"base_url": f"{provider.url}?v=1&key=sk-parent"}}
    for kind, settings in parents.items():
        child = {"extends": kind, **sources("sk-child", "CHILD")[childs]}
        roles = {"child": child, "grandchild": {"extends": "child"}, "role": {"extends": kind}}
        home.configure(others={kind: home.profile(**settings), **roles})
        set_key(home, "stored", "sk-parent")
        if childs == "stored":
            set_key(home, "child", "sk-child")
        for profile, own, other in (
            ("child", "sk-child", "sk-parent"),
            ("grandchild", "sk-child", "sk-parent"),
            ("role", "sk-parent", "sk-child"),
        ):
            home.ask(profile=profile)
            sent = provider.calls[-1].path + str(provider.calls[-1].headers)
            assert own in sent, (kind, profile)
            assert other not in sent, (kind, profile)


def test_a_child_whose_variable_is_unset_does_not_fall_back(penny):
    penny.configure(others={"child": {"extends": "test", "api_key_env": "UNSET_KEY"}})
    set_key(penny, "test", "sk-parent")
    assert "UNSET_KEY" in refusal(penny.ask, profile="child").message


def test_a_hand_edit_sends_a_stored_key_nowhere_else(penny, provider, elsewhere):
    roles = {"role": {"extends": "test"}, "keyed": {"extends": "test"}}
    penny.configure(others=roles)
    set_key(penny, "test", "sk-1")
    set_key(penny, "keyed", "sk-2")
    penny.configure(base_url=elsewhere.url, others=roles)
    penny.restart()
    for profile, owner in (("test", "test"), ("role", "test"), ("keyed", "keyed")):
        error = refusal(penny.ask, profile=profile)
        assert error.reason == Reason.KEY_UNAVAILABLE
        assert f"given for {provider.origin}" in error.message
        assert error.fix == ("set_or_remove_key", owner)
    assert "given for" in penny.cli("profile", "models").stderr
    assert "given for" in penny.cli("doctor").stdout
    assert "(unused)" in penny.ok("key", "list")
    assert elsewhere.calls == []
    set_key(penny, "test", "sk-3")
    assert key_sent(penny, elsewhere) == "Bearer sk-3"


def test_another_path_keeps_the_key_and_another_scheme_does_not(penny, provider):
    set_key(penny, "test", "sk-1")
    penny.configure(base_url=f"{provider.origin.upper()}/v2")
    assert key_sent(penny, provider) == "Bearer sk-1"
    penny.configure(base_url=provider.url.replace("http:", "https:"))
    assert refusal(penny.ask).reason == Reason.KEY_UNAVAILABLE


def test_a_reused_name_does_not_get_the_old_key(penny, provider, elsewhere):
    add(penny, "work", provider.url, key="sk-1")
    penny.configure()
    assert add(penny, "work", elsewhere.url).problem_fix.target == "work"
    assert refusal(penny.ask, profile="work").reason == Reason.KEY_UNAVAILABLE


def test_a_key_stored_ahead_of_its_profile_takes_its_first_address(penny, provider, elsewhere):
    set_key(penny, "work", "sk-1")
    add(penny, "work", elsewhere.url, validate_only=True)
    add(penny, "work", provider.url)
    penny.configure(others={"work": penny.profile(base_url=elsewhere.url)})
    assert refusal(penny.ask, profile="work").reason == Reason.KEY_UNAVAILABLE
    penny.configure(others={"work": penny.profile()})
    assert key_sent(penny, provider, "work") == "Bearer sk-1"


def test_keys_without_an_origin_are_bound_at_the_start(home, provider, elsewhere):
    for name in ("test", "removed", "openai", ".test.new"):
        write_bare_key(home, name, "sk-1")
    home.start()
    assert home.files_holding("sk-1") == ["openai", "removed", "test"]
    moved = home.profile(base_url=elsewhere.url)
    home.configure(base_url=elsewhere.url, others={"removed": moved, "openai": moved})
    home.restart()
    assert provider.origin in refusal(home.ask).message
    assert "earlier profile" in refusal(home.ask, profile="removed").message
    assert "https://api.openai.com," in refusal(home.ask, profile="openai").message
    home.configure()
    assert key_sent(home, provider) == "Bearer sk-1"
    assert (home.paths.keys / "test").read_text() == "sk-1\n"


def test_a_key_is_bound_even_if_its_origin_cannot_be_written(penny, provider, elsewhere):
    write_bare_key(penny, "test", "sk-1")
    (penny.paths.keys / "..test.origin.new").mkdir()
    assert key_sent(penny, provider) == "Bearer sk-1"
    penny.configure(base_url=elsewhere.url)
    assert refusal(penny.ask).reason == Reason.KEY_UNAVAILABLE


@pytest.mark.parametrize("blocked", ["keys/.test.new", "keys/..test.origin.new", ".config.toml.new"])
def test_a_replace_that_cannot_be_written_changes_nothing(penny, provider, elsewhere, blocked):
    set_key(penny, "test", "sk-old")
    (penny.path / blocked).mkdir()
    assert "Is a directory" in refusal(add, penny, "test", elsewhere.url, key="sk-new", replace=True).message
    assert penny.files_holding("sk-new") == []
    assert key_sent(penny, provider) == "Bearer sk-old"
    (penny.path / blocked).rmdir()
    add(penny, "test", elsewhere.url, key="sk-new", replace=True)
    assert key_sent(penny, elsewhere) == "Bearer sk-new"


def test_the_config_is_put_back_if_the_key_cannot_take_its_place(penny, elsewhere):
    before = penny.paths.config.read_text()
    set_key(penny, "work", "sk-old")
    (penny.paths.keys / "work").unlink()
    (penny.paths.keys / "work").mkdir()
    assert "Is a directory" in refusal(add, penny, "work", elsewhere.url, key="sk-new").message
    assert penny.paths.config.read_text() == before


def test_a_write_that_breaks_off_names_the_cause_and_leaves_no_draft(penny):
    set_key(penny, "test", "sk-old")
    resource.prlimit(penny.daemon.pid, resource.RLIMIT_FSIZE, (8, resource.RLIM_INFINITY))
    assert "File too large" in penny.cli("key", "set", "test", stdin="sk-new-and-long").stderr
    assert "File too large" in penny.cli("profile", "disable", "test").stderr
    assert list(penny.path.rglob("*.new")) == []
    assert penny.files_holding("sk-old") == ["test"]


def test_a_replace_does_not_take_a_childs_own_key_along(penny, elsewhere):
    penny.configure(others={"child": {"extends": "test", "api_key_env": "CHILD"}})
    assert "[profiles.child]" in refusal(add, penny, "test", elsewhere.url, replace=True).message


def test_a_key_command_runs_again_for_a_new_address_or_a_rejected_listing(penny, provider, elsewhere):
    command = f"echo run >> {penny.scratch}/runs; wc -l < {penny.scratch}/runs"
    penny.configure(api_key_command=command)
    assert key_sent(penny, provider) == "Bearer 1"
    penny.configure(api_key_command=command, base_url=elsewhere.url)
    assert key_sent(penny, elsewhere) == "Bearer 2"
    elsewhere.script(http_error(401), json_reply({"data": []}))
    penny.cli("profile", "models")
    penny.ok("profile", "models")
    assert elsewhere.calls[-1].headers["authorization"] == "Bearer 3"
