"""The embedded model, through the daemon, on SmolLM2-135M-Instruct."""

from tests.support.home import refusal

SMALL = {"protocol": "local", "model": "SmolLM2-135M-Instruct", "temperature": 0, "max_output_tokens": 24}


def test_a_real_model_answers_for_free_and_remembers(home):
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
    assert (preview.profile, preview.model, preview.hold_micros) == ("local", "HuggingFaceTB/SmolLM2-360M-Instruct", 0)


def test_a_missing_model_file_is_refused_before_anything_is_stored(penny):
    penny.configure(others={"file": {"protocol": "local", "model": str(penny.scratch / "none.gguf")}})
    assert "none.gguf" in refusal(penny.ask, profile="file").message
    assert penny.sql("SELECT count(*) FROM turns") == [(0,)]
