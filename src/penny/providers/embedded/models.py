"""What the `model` of a local profile may name, where its weights are kept, and whether it can run."""

import json
import os
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from penny.errors import Fix, PennyError, Reason
from penny.paths import model_cache
from penny.providers.embedded.header import window_of_file
from penny.providers.embedded.releases import RELEASES, Family

KNOWN_MODELS: dict[str, int] = {repo: release.download_bytes for repo, release in RELEASES.items()}

_DISTRIBUTION = "penny-assistant"
_EXTRA_MODULES = ("xllamacpp", "gguf", "huggingface_hub")
# No part starts with a dot, which keeps a name from climbing out of the cache.
_HUB_GGUF = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/((?:\w[\w.+ -]*/)*\w[\w.+ -]*\.gguf)", re.ASCII | re.I)
_FIRST_SHARD = re.compile(r"(.+)-00001-of-(0[0-9]{4})\.gguf")


class HubSource(NamedTuple):
    repo: str
    revision: str
    files: tuple[str, ...]
    convert_as: Family | None = None


class Weights(NamedTuple):
    gguf: Path
    source: HubSource | None  # None for a file of the user's own.

    @property
    def needs_download(self) -> bool:
        return self.source is not None and not os.path.isfile(self.gguf)  # noqa: PTH113 (never raises)


def locate(model: str, cache: Path) -> Weights:
    """Interpret a model's name, whether or not its weights exist yet."""
    if model.startswith(("/", "~")):
        return Weights(Path(os.path.expanduser(model)), None)  # noqa: PTH111 (never raises)
    for repo, release in RELEASES.items():
        if model.lower() in (repo.lower(), _short_name(repo).lower()):
            source = HubSource(repo, release.revision, release.family.files, convert_as=release.family)
            return Weights(cache / _converted_name(repo), source)
    if match := _HUB_GGUF.fullmatch(model):
        source = HubSource(match[1], "main", _shards(match[2]))
        return Weights(cache / "hub" / model, source)
    raise PennyError(
        Reason.MODEL_UNAVAILABLE,
        f"{model!r} is not a local model. Set `model` to {', '.join(map(_short_name, RELEASES))}, "
        "the absolute path of a GGUF file, or a GGUF file on Hugging Face, written owner/repo/file.gguf.",
    )


def check_available(model: str) -> None:
    """Refuse a model that surely cannot run, without starting a process or using the network."""
    weights = locate(model, model_cache())
    _require_extra()
    if weights.source is None and not os.path.isfile(weights.gguf):  # noqa: PTH113 (never raises)
        raise PennyError(
            Reason.MODEL_UNAVAILABLE,
            f"there is no model file at {weights.gguf}. Set `model` to the path of a GGUF file.",
        )


def needs_download(model: str) -> bool:
    return locate(model, model_cache()).needs_download


def is_starter(model: str) -> bool:
    source = locate(model, model_cache()).source
    return source is not None and source.convert_as is not None and RELEASES[source.repo].is_starter


def default_window(model: str) -> int:
    """The window for a profile that sets none."""
    weights = locate(model, model_cache())
    family = weights.source.convert_as if weights.source else None
    return family.window_tokens if family else window_of_file(weights.gguf)


def family_of(gguf: Path) -> Family | None:
    """By the file's name, so that a converted release behaves alike when a profile gives its path."""
    return next((release.family for repo, release in RELEASES.items() if gguf.name == _converted_name(repo)), None)


def _converted_name(repo: str) -> str:
    return f"{_short_name(repo)}-Q8_0.gguf"


def _short_name(repo: str) -> str:
    return repo.partition("/")[2]


def _shards(file: str) -> tuple[str, ...]:
    """A large GGUF comes in numbered parts, which llama.cpp expects to find beside the first."""
    match = _FIRST_SHARD.fullmatch(file)
    if not match:
        return (file,)
    stem, count = match.groups()
    return (file, *(f"{stem}-{number:05}-of-{count}.gguf" for number in range(2, int(count) + 1)))


def _require_extra() -> None:
    if not all(find_spec(module) for module in _EXTRA_MODULES):
        raise PennyError(
            Reason.MODEL_UNAVAILABLE,
            "local models need Penny's `local` extra, which is not installed. To install it, "
            f"{_install_advice()}\nOr use a provider instead.",
            Fix("add_provider"),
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
