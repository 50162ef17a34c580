"""Progress bars, on standard error and only if that is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from penny.cli.output import note, one_line
from penny.v1 import assistant_pb2 as pb


@contextmanager
def byte_progress(label: str, *, in_bytes: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the bytes done and the total."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn() if in_bytes else TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(one_line(label), total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total or None)


@contextmanager
def share_progress(label: str) -> Iterator[Callable[[float], None]]:
    with byte_progress(label, in_bytes=False) as advance:
        yield lambda share: advance(int(share * 1000), 1000)


def show_download(reports: Iterable[pb.DownloadProgress]) -> None:
    remaining = iter(reports)
    first = next((report for report in remaining if report.total_bytes), None)
    if first is None:
        return
    note(f"penny: downloading {first.model} ({first.total_bytes / 1e6:,.0f} MB) from Hugging Face, once only.")
    with byte_progress("downloading") as advance:
        for report in remaining:
            advance(report.done_bytes, report.total_bytes)
