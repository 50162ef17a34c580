"""Child process: `python -m penny.providers.embedded.downloader MODEL CACHE` puts one model's GGUF in the cache.

The work happens in a staging folder, guarded by a file lock that dies with its holder, and the GGUF gets its
final name only once it is whole. So daemons can share a cache. What a broken-off download leaves there is
kept for the next attempt to go on from.
"""

import fcntl
import hashlib
import os
import shutil
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from penny.errors import PennyError, Reason
from penny.providers.embedded.models import HubSource, Weights, locate
from penny.providers.embedded.supervisor import Reporter, supervise

ABANDONED_AFTER_S = 7 * 24 * 3600

_STAGING = ".staging"
_CONVERTED = "converted.gguf"


def download(model: str, cache: Path, reporter: Reporter) -> None:
    weights = locate(model, cache)
    staging = cache / _STAGING / hashlib.sha256(os.fsencode(weights.gguf.relative_to(cache))).hexdigest()[:16]
    try:
        staging.parent.mkdir(parents=True, exist_ok=True)
        with staging.with_suffix(".lock").open("w") as lock:  # Opening it so dates this attempt.
            fcntl.flock(lock, fcntl.LOCK_EX)
            sweep(cache)
            if weights.needs_download:  # Unless another daemon finished it while this one waited.
                _build(weights, staging, reporter)
    except OSError as error:
        raise PennyError(
            Reason.MODEL_UNAVAILABLE,
            f"the cache {cache} cannot be written ({error.strerror or error}). "
            "Make room there, or set XDG_CACHE_HOME to another folder and restart the daemon.",
        ) from error
    reporter.ready()


def sweep(cache: Path) -> None:
    """Remove half-done conversions and abandoned downloads. Lock files stay: removing one would race."""
    for lock_file in (cache / _STAGING).glob("*.lock"):
        with lock_file.open("a") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            staging = lock_file.with_suffix("")
            (staging / _CONVERTED).unlink(missing_ok=True)
            if time.time() - lock_file.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(staging, ignore_errors=True)


def _build(weights: Weights, staging: Path, reporter: Reporter) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # The hub client reads this as it is imported.
    from penny.providers.embedded.hub import download_files

    assert weights.source is not None
    try:
        files = download_files(weights.source, staging / "downloaded", reporter)
    except OSError:
        shutil.rmtree(staging, ignore_errors=True)  # The store may need the same disk.
        raise
    try:
        _publish(_as_gguf(weights.source, files, staging), weights.gguf)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _as_gguf(source: HubSource, files: list[Path], staging: Path) -> list[Path]:
    if source.convert_as is None:
        for file in files:
            _require_gguf(file)
        return files

    from penny.providers.embedded.convert import convert

    convert(files[0].parent, source.convert_as, staging / _CONVERTED, name=source.repo)
    return [staging / _CONVERTED]


def _require_gguf(file: Path) -> None:
    with file.open("rb") as content:
        if content.read(4) != b"GGUF":
            raise PennyError(Reason.MODEL_UNAVAILABLE, f"{file.name} is not a GGUF file. Check the profile's `model`.")


def _publish(files: list[Path], gguf: Path) -> None:
    for file in files:
        with file.open("rb") as content:
            os.fsync(content.fileno())
    gguf.parent.mkdir(parents=True, exist_ok=True)
    # The first shard goes last, since its presence stands for the whole model.
    for shard in files[1:]:
        shard.replace(gguf.with_name(shard.name))
    files[0].replace(gguf)


def main() -> None:
    model, cache = sys.argv[1], Path(sys.argv[2])
    supervise(partial(download, model, cache), partial(sweep, cache))


if __name__ == "__main__":
    main()
