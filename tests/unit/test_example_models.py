"""The manual and the help name only models that a reader can use."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from genai_prices.data_snapshot import get_snapshot

from scripts.cli_reference import reference
from tests.support.home import ROOT

# By the start of a name: the provider in the price table, its SDK, and the SDK's list of models.
MAKERS = {
    "gpt": ("openai", "openai", "types/shared/chat_model.py"),
    "claude": ("anthropic", "anthropic", "types/model.py"),
    "gemini": ("google", "google.genai", "_gaos/types/interactions/model.py"),
    "grok": ("x-ai", None, None),
    "deepseek": ("deepseek", None, None),
    "mistral": ("mistral", None, None),
}
MODEL = re.compile(
    r"(?<![\w.-])(?:(?:gpt|grok|gemini)-(?:\d|\w+-latest)|claude-(?:\d|\w+-\d)|deepseek-\w|mistral-\w)(?:[\w.-]*\w)?"
)


def sdk_text(package, path):
    """Read rather than imported, since only a docstring says which of OpenAI's models are being shut down."""
    return (Path(find_spec(package).origin).parent / path).read_text()


def fault(model):
    provider, package, path = MAKERS[model.partition("-")[0]]
    if package:
        offered, _, retiring = sdk_text(package, path).partition("Deprecated values:")
        retiring += (
            sdk_text("anthropic", "resources/messages/messages.py").partition("DEPRECATED_MODELS")[2].split("}")[0]
        )
        if f'"{model}"' not in offered:
            return "not in the SDK"
        if f'"{model}"' in retiring:
            return "retired"
    try:
        listed = get_snapshot().find_provider_model(model, None, provider, None)[1]
    except LookupError:
        return "not in the price table"
    return "retired" if listed.deprecated else None


def faults(text):
    return {model: found for model in set(MODEL.findall(text)) if (found := fault(model))}


def test_the_manual_names_only_current_priced_models():
    manual = "\n".join(path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    assert MODEL.search(manual)
    assert faults(manual) == {}


def test_the_help_names_only_current_priced_models():
    every_help = reference()
    assert MODEL.search(every_help)
    assert faults(every_help) == {}


@pytest.mark.parametrize(
    ("model", "expected"),
    [("gpt-4o-mini", "retired"), ("claude-sonnet-4-5", "not in the SDK"), ("grok-99", "not in the price table")],
)
def test_a_stale_example_is_noticed(model, expected):
    assert faults(f"Try `--model {model}`.") == {model: expected}
