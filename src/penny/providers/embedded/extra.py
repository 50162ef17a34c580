"""Whether the `local` extra is installed, and the command that installs it."""

import json
import shlex
import sys
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from penny.errors import PennyError, Reason

_DISTRIBUTION = "penny-assistant"
_MODULES = ("xllamacpp", "gguf", "huggingface_hub")


def require_extra() -> None:
    if not all(find_spec(module) for module in _MODULES):
        raise PennyError(
            Reason.MODEL_UNAVAILABLE,
            "local models need Penny's `local` extra, which is not installed. To use a provider instead, "
            f"run `penny setup`. To install the extra, {_install_advice()}",
        )


def _install_advice() -> str:
    """Repeat the way that Penny was installed: the same tool, environment and origin (PEP 610)."""
    from importlib.metadata import distributions  # Slow to import, and needed only for this error.

    installer = [sys.executable, "-m", "pip", "install"]
    for installed in distributions(name=_DISTRIBUTION):
        # An environment made by uv has no pip.
        if (installed.read_text("INSTALLER") or "").strip() == "uv":
            installer = ["uv", "pip", "install", "--python", sys.executable]
        if direct_url := installed.read_text("direct_url.json"):
            return f"run: {shlex.join([*installer, *_requirement(direct_url)])}"
    return f"run this in a checkout of Penny: {shlex.join([*installer, '.[local]'])}"


def _requirement(direct_url: str) -> list[str]:
    origin = json.loads(direct_url)
    url = origin["url"]
    if origin.get("dir_info", {}).get("editable"):
        return ["-e", f"{unquote(urlsplit(url).path)}[local]"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return [f"{_DISTRIBUTION}[local] @ {url}"]
