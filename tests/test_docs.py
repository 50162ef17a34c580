"""The manual says what the code does."""

import re
from pathlib import Path

import pytest

from penny import limits
from penny.config.loader import ConfigFile
from penny.config.presets import PRESETS
from penny.config.schema import ProfileSettings, Settings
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


def test_the_promises_name_real_tests_and_the_limits_are_the_codes():
    tests = "".join(path.read_text() for path in (ROOT / "tests").glob("test_*.py"))
    named = re.findall(r"`((?:test_|Test)\w+)`", page("guarantees"))
    assert len(named) >= 7
    assert [name for name in named if not re.search(rf"^(def )?{name}\b", tests, re.MULTILINE)] == []
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            assert (f"{value // 2**20} MiB" if name.endswith("BYTES") else f"{value:,}") in page("guarantees"), name
