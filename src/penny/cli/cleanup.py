"""Removes a draft however the command ends, short of SIGKILL."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Ctrl-C needs no handler: it is an exception.
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextmanager
def cleaning_up(remove: Callable[[], object]) -> Iterator[None]:
    def remove_and_die(number: int, _: object) -> None:
        try:
            remove()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    # A signal that is ignored, as under nohup, stays ignored.
    handled = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, remove_and_die)
    try:
        yield
    finally:
        remove()
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
