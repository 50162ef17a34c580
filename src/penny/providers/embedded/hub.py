"""Downloads files from Hugging Face, going on from whatever an earlier attempt left.

`hf_hub_download` throws a partial file away, so this drives the client's `http_get`, which can resume one.
Imported by the downloader's worker only.
"""

import errno
import hashlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RepositoryNotFoundError,
)
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import tqdm

from penny.errors import PennyError, Reason
from penny.providers.embedded.models import HubSource
from penny.providers.embedded.supervisor import Reporter, first_line

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_REPORT_EVERY_BYTES = 2**20

# The client holds this much back before it writes, and a break loses it. Its own figure is 10 MiB.
constants.DOWNLOAD_CHUNK_SIZE = 2**16


class _Remote(NamedTuple):
    name: str
    url: str
    etag: str
    size_bytes: int


def download_files(source: HubSource, folder: Path, reporter: Reporter) -> list[Path]:
    """Return the source's files, whole and checked, somewhere under `folder`."""
    try:
        return _download(_look_up(source), folder, reporter)
    except PennyError:
        raise
    except Exception as error:  # The client lets its transport's errors through.
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise
        raise PennyError(Reason.MODEL_UNAVAILABLE, _explain(error, source.repo)) from error


def _look_up(source: HubSource) -> list[_Remote]:
    remotes = []
    revision = source.revision
    for name in source.files:
        metadata = get_hf_file_metadata(hf_hub_url(source.repo, name, revision=revision))
        if metadata.commit_hash is None or metadata.etag is None or metadata.size is None:
            raise ValueError(f"the server did not give the version and size of {name}, as Hugging Face does")
        revision = metadata.commit_hash  # A branch may move while its files arrive.
        remotes.append(_Remote(name, hf_hub_url(source.repo, name, revision=revision), metadata.etag, metadata.size))
    return remotes


def _download(remotes: list[_Remote], folder: Path, reporter: Reporter) -> list[Path]:
    # The folder is named for its content, so the start of one version never gets the end of another.
    identity = repr([(remote.etag, remote.size_bytes) for remote in remotes])
    version = folder / hashlib.sha256(identity.encode()).hexdigest()[:32]
    if folder.exists() and not version.exists():
        shutil.rmtree(folder)
    total_bytes = sum(remote.size_bytes for remote in remotes)
    earlier_bytes = reported_bytes = 0

    def advance(file_bytes: int) -> None:
        nonlocal reported_bytes
        if earlier_bytes + file_bytes >= reported_bytes + _REPORT_EVERY_BYTES:
            reported_bytes = min(earlier_bytes + file_bytes, total_bytes)
            reporter.progress(reported_bytes, total_bytes)

    reporter.progress(0, total_bytes)
    for remote in remotes:
        _complete(remote, version / remote.name, advance)
        _verify(remote, version / remote.name)
        earlier_bytes += remote.size_bytes
    reporter.progress(total_bytes, total_bytes)
    return [version / remote.name for remote in remotes]


def _complete(remote: _Remote, path: Path, advance: Callable[[int], None]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:

        class Bar(tqdm):
            def update(self, n: float | None = 1) -> None:
                advance(file.tell())

        advance(file.tell())
        if file.tell() < remote.size_bytes:
            # A range counts the bytes as they are sent, so they must not be compressed.
            headers = build_hf_headers(headers={"Accept-Encoding": "identity"})
            http_get(
                remote.url,
                file,
                resume_size=file.tell(),
                headers=headers,
                expected_size=remote.size_bytes,
                tqdm_class=Bar,
            )


def _verify(remote: _Remote, path: Path) -> None:
    is_sound = path.stat().st_size == remote.size_bytes
    if is_sound and _SHA256.fullmatch(remote.etag):  # The hub tags every large file with its SHA-256.
        with path.open("rb") as file:
            is_sound = hashlib.file_digest(file, "sha256").hexdigest() == remote.etag
    if not is_sound:
        path.unlink()
        raise PennyError(Reason.MODEL_UNAVAILABLE, f"{remote.name} arrived damaged, and was removed. Ask again.")


def _explain(error: Exception, repo: str) -> str:
    sign_in = "sign in with `hf auth login`, or set HF_TOKEN where the daemon runs"
    if isinstance(error, GatedRepoError):
        return f"{repo} is gated. Accept its terms on huggingface.co, then {sign_in}."
    if isinstance(error, RepositoryNotFoundError):
        return (
            f"Hugging Face has no public repository {repo}. Check the name; a file of your own needs an "
            f"absolute path. For a private repository, {sign_in}."
        )
    if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
        return f"{repo} has no such file. Check the name against the repository's files on huggingface.co."
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set where the daemon runs. Unset it and restart the daemon."
    return (
        f"{first_line(error)}. Check the connection to huggingface.co and ask again, "
        "or set `model` to the path of a GGUF file."
    )
