"""The manual says what the code does."""

import re
from pathlib import Path

import pytest

from penny import limits
from penny.config.loader import ConfigFile
from penny.config.presets import PRESETS
from penny.config.settings import ProfileSettings, Settings
from tests.support.home import ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def page(name):
    return PAGES[ROOT / f"docs/{name}.md"]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", PAGES[path]):
        linked = (path.parent / target).resolve()
        assert linked.exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text().lower(), anchor


def test_the_config_page_has_every_key_and_a_valid_example():
    keys = {*ProfileSettings.__struct_fields__, *Settings.__struct_fields__} - {"profiles"}
    assert keys <= set(re.findall(r"`(\w+)`", page("config")))
    (example,) = re.findall(r"```toml\n(.*?)```", page("config"), re.DOTALL)
    assert ConfigFile(Path()).parse(example).profile("reviewer").settings.protocol == "anthropic"


def test_the_presets_are_as_listed():
    for preset in (preset for preset in PRESETS.values() if preset.base_url and preset.name != "local"):
        assert f"| `{preset.name}` | `{preset.protocol}` | `{preset.base_url}` |" in page("providers")


def test_the_promises_name_real_tests():
    tests = "".join(path.read_text() for path in (ROOT / "tests").glob("*/test_*.py"))
    named = re.findall(r"`((?:test_|Test)\w+)`", page("guarantees"))
    assert len(named) >= 7
    assert [name for name in named if not re.search(rf"^(def )?{name}\b", tests, re.MULTILINE)] == []


LIMIT_ROWS = {
    "MAX_TEXT_CHARS": "A turn, system text",
    "MAX_ATTACHMENTS": "Attachments to one turn",
    "MAX_NAME_CHARS": "A request id",
    "MAX_SCHEMA_CHARS": "A JSON Schema",
    "MAX_REASONING_CHARS": "A turn's reasoning",
    "MAX_RPC_BYTES": "One RPC message",
    "MAX_DELTA_CHARS": "One event to a client",
    "MAX_PROVIDER_FRAME_BYTES": "One event from a provider",
    "MAX_IMPORT_ITEM_CHARS": "An import",
    "MAX_IMPORT_ITEM_VALUES": "JSON keys and values",
    "MAX_IMPORT_USELESS_ITEMS": "Skipped or repeated items",
    "MAX_IMPORT_ZIP_RATIO": "A zip",
    "MAX_PAGE_SIZE": "A page of a list",
}


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.startswith("MAX_")])
def test_each_limit_is_in_its_own_row_as_the_code_has_it(name):
    value = getattr(limits, name)
    (stated,) = re.findall(rf"^\| {LIMIT_ROWS[name]}[^|]*\|(.*)\|$", page("guarantees"), re.MULTILINE)
    expected = f"{value // 2**20} MiB" if name.endswith("BYTES") else f"{value:,}"
    assert expected in re.findall(r"\d+(?:,\d{3})*(?: MiB)?", stated)
