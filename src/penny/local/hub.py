"""Downloads files from Hugging Face. Imported by the fetcher's worker only."""

import errno
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RepositoryNotFoundError,
)
from huggingface_hub.utils.tqdm import tqdm

from penny.errors import PennyError, Reason
from penny.local.models import HubSource
from penny.local.supervisor import Reporter, first_line

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def download(source: HubSource, folder: Path, reporter: Reporter) -> list[Path]:
    try:
        return _download(source, folder, reporter)
    except Exception as error:  # The client lets through the errors of both its transports.
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise
        raise PennyError(Reason.MODEL_UNAVAILABLE, _explain(error, source.repo)) from error


def _download(source: HubSource, folder: Path, reporter: Reporter) -> list[Path]:
    sizes = [
        get_hf_file_metadata(hf_hub_url(source.repo, file, revision=source.revision)).size or 0 for file in source.files
    ]
    start_bytes = end_bytes = done_bytes = 0

    def advance(file_bytes: int) -> None:
        # A retry counts from zero again, and Xet counts twice, on two bars: follow the furthest.
        nonlocal done_bytes
        done_bytes = min(max(done_bytes, start_bytes + file_bytes), end_bytes)
        reporter.progress(done_bytes, sum(sizes))

    for file, size in zip(source.files, sizes, strict=True):
        start_bytes, end_bytes = end_bytes, end_bytes + size
        advance(0)
        hf_hub_download(source.repo, file, revision=source.revision, local_dir=folder, tqdm_class=_bar_calling(advance))
        advance(size)
    return [folder / file for file in source.files]


def _bar_calling(advance: Callable[[int], None]) -> type[tqdm]:
    class Bar(tqdm):
        counted_bytes = 0

        def update(self, n: float | None = 1) -> None:
            self.counted_bytes += int(n or 0)
            advance(self.counted_bytes)

    return Bar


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
