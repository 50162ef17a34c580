"""Child process: `python -m penny.local.fetcher MODEL CACHE` puts one model's GGUF in the cache.

The work happens in a staging folder, guarded by a file lock that dies with its holder, and the GGUF gets its
final name only once it is whole. So daemons can share a cache, and any unlocked staging folder is litter.
"""

import fcntl
import hashlib
import os
import shutil
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from penny.errors import PennyError, Reason
from penny.local.models import HubSource, locate
from penny.local.supervisor import Reporter, supervise

_STAGING = ".staging"


def fetch(model: str, cache: Path, reporter: Reporter) -> None:
    weights = locate(model, cache)
    assert weights.source is not None
    staging = cache / _STAGING / hashlib.sha256(os.fsencode(weights.gguf.relative_to(cache))).hexdigest()[:16]
    try:
        staging.parent.mkdir(parents=True, exist_ok=True)
        sweep(cache)
        with staging.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if weights.needs_download:  # Unless another daemon finished it while this one waited.
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir()
                _publish(_build(weights.source, staging, reporter), weights.gguf)
    except OSError as error:
        raise PennyError(
            Reason.MODEL_UNAVAILABLE,
            f"the cache {cache} cannot be written ({error.strerror or error}). "
            "Make room there, or set XDG_CACHE_HOME to another folder and restart the daemon.",
        ) from error
    reporter.ready()


def sweep(cache: Path) -> None:
    """Remove every staging folder that nobody is working in. Lock files stay: removing one would race."""
    for lock_file in (cache / _STAGING).glob("*.lock"):
        with lock_file.open("w") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock_file.with_suffix(""), ignore_errors=True)


def _build(source: HubSource, staging: Path, reporter: Reporter) -> list[Path]:
    # The hub client reads these as it is imported.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_XET_CACHE"] = str(staging / "xet")
    from penny.local.hub import download

    downloaded = staging / "downloaded"
    files = download(source, downloaded, reporter)
    if not source.needs_conversion:
        for file in files:
            _require_gguf(file)
        return files

    from penny.local.convert import convert

    converted = staging / "converted.gguf"
    convert(downloaded, converted, name=source.repo)
    shutil.rmtree(downloaded)  # Before publishing: after that, no later download may come to sweep it.
    return [converted]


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
    supervise(partial(fetch, model, cache), partial(sweep, cache))


if __name__ == "__main__":
    main()
