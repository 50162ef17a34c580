"""The embedded model, through the daemon."""

from contextlib import closing

import pytest
from gguf import GGUFWriter

from penny.providers.embedded.models import default_window
from penny.v1 import assistant_pb2 as pb
from tests.support.home import refusal

SMALL = {"protocol": "local", "model": "SmolLM2-135M-Instruct", "temperature": 0, "max_output_tokens": 24}


def test_a_real_model_answers_for_free_and_remembers(home, gguf):
    home.configure(others={"small": SMALL}, limits={"daily": 0})
    first = home.cli("-m", "small", "What is the capital of France? Answer in one word.")
    assert "Paris" in first.stdout
    assert "starter model" in first.stderr
    second = home.cli("-c", "And of Italy?")
    assert "Rome" in second.stdout
    assert "starter model" not in second.stderr
    assert home.today() == (0, 0, 0)


def test_with_no_config_the_one_profile_is_local(penny):
    penny.paths.config.unlink()
    preview = penny.preview()
    assert preview.profile == "local"
    assert preview.model == "ibm-granite/granite-4.0-350m"
    assert preview.hold_micros == 0


def test_the_readmes_question_is_answered_with_no_config(home, starter_gguf):
    home.paths.config.unlink()
    assert "Paris" in home.ok("What is the capital of France?")


def test_the_starter_model_answers_from_piped_text(home, starter_gguf):
    home.configure(protocol="local", base_url=None, model="granite-4.0-350m", temperature=0)
    assert "412" in home.ok("Which room is the parcel in?", stdin="The parcel is in room 412.")


def header(path, window, layers=4, kv_heads=2, vocabulary_first=False):
    with closing(GGUFWriter(path, "llama")) as writer:
        if vocabulary_first:
            writer.add_token_list(["a", "b"])
        writer.add_context_length(window)
        writer.add_block_count(layers)
        writer.add_embedding_length(4096)
        writer.add_head_count(32)
        writer.add_head_count_kv(kv_heads)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
    return str(path)


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ({"window": 2048}, 2048),
        ({"window": 2048, "vocabulary_first": True}, 2048),
        ({"window": 65_536}, 65_536),
        ({"window": 131_072, "layers": 32, "kv_heads": 8}, 16_384),
        ({"window": 131_072, "layers": 32, "kv_heads": [8, 0] * 16}, 32_768),
        ({"window": 131_072, "layers": 80, "kv_heads": 32}, 8192),
    ],
)
def test_a_file_gets_its_trained_window_within_the_memory_bound(network, expected, tmp_path):
    assert default_window(header(tmp_path / "mine.gguf", **network)) == expected


def test_a_header_cut_anywhere_leaves_the_refusal_to_the_loader(tmp_path):
    path = tmp_path / "mine.gguf"
    header(path, 2048)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        assert default_window(str(path)) == 8192


def test_a_releases_window_is_the_one_that_it_was_trained_for(gguf, starter_gguf):
    assert default_window("granite-4.0-350m") == default_window(str(starter_gguf)) == 32_768
    assert default_window("SmolLM2-135M-Instruct") == default_window(str(gguf)) == 8192


@pytest.mark.parametrize(("context_tokens", "cap"), [(None, 512), (1024, 256)])
def test_a_profile_uses_the_files_window_unless_it_sets_one(penny, context_tokens, cap):
    model = header(penny.scratch / "mine.gguf", 2048)
    penny.configure(protocol="local", base_url=None, model=model, context_tokens=context_tokens)
    profiles = penny.client.call(pb.ListProfilesRequest(), pb.ListProfilesResponse).profiles
    assert {profile.name: profile.max_output_tokens for profile in profiles}["test"] == cap


def test_a_missing_model_file_is_refused_before_anything_is_stored(penny):
    penny.configure(others={"file": {"protocol": "local", "model": str(penny.scratch / "none.gguf")}})
    assert "none.gguf" in refusal(penny.ask, profile="file").message
    assert penny.sql("SELECT count(*) FROM turns") == [(0,)]
