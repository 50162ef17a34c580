"""The ways to show an answer: byte for byte, as JSON, or to a person."""

import contextlib
import itertools
import os
import sys
import threading
from typing import TYPE_CHECKING

from penny.cli.output import has_color, printable, styled
from penny.v1 import assistant_pb2 as pb

if TYPE_CHECKING:
    from penny.cli.markdown.renderer import Renderer

_SPINNER_FRAME_S = 0.12


class View:
    """The answer alone, byte for byte, and a final newline if it lacks one."""

    is_for_person = False
    _ends_line = True

    def show(self, event: pb.Event) -> None:
        if text := event.output.text:
            self.write(text)

    def close(self) -> None:
        if not self._ends_line:
            self.write("\n")

    def write(self, text: str) -> None:
        sys.stdout.write(text)
        sys.stdout.flush()
        self._ends_line = text.endswith("\n")


class JsonView(View):
    def show(self, event: pb.Event) -> None:
        from penny.cli.protojson import print_json

        print_json(event)


class TerminalView(View):
    """A spinner, dim reasoning, then the text."""

    is_for_person = True

    def __init__(self, *, raw: bool) -> None:
        self._spinner: _Spinner | None = None
        self._is_thinking = False
        self._renderer: Renderer | None = None
        # Without colour, the marks themselves are what shows the structure.
        self._renders = has_color(sys.stdout) and not raw

    def show(self, event: pb.Event) -> None:
        self._stop_spinner()
        if event.HasField("accepted") and has_color(sys.stderr):
            self._spinner = _Spinner()
        elif event.reasoning.text and sys.stderr.isatty():
            self._think(printable(event.reasoning.text))
        elif event.output.text:
            self.write(event.output.text)

    def write(self, text: str) -> None:
        self._stop_thinking()
        text = printable(text)
        if self._renders:
            from penny.cli.markdown.renderer import Renderer

            self._renderer = self._renderer or Renderer()
            text = self._renderer.feed(text, os.get_terminal_size(1).columns or 80)
        if text:
            super().write(text)

    def close(self) -> None:
        self._stop_spinner()
        self._stop_thinking()
        self._end_text()

    def _end_text(self) -> None:
        if self._renderer and (rest := self._renderer.close()):
            super().write(rest)
        if not self._ends_line:
            super().write("\n")

    def _think(self, text: str) -> None:
        if not self._is_thinking:
            self._end_text()
            text = text.lstrip() if has_color(sys.stderr) else f"(reasoning) {text.lstrip()}"
        self._is_thinking = True
        print(styled(text, "2", sys.stderr), end="", file=sys.stderr, flush=True)

    def _stop_thinking(self) -> None:
        if self._is_thinking:
            self._is_thinking = False
            print("\n", file=sys.stderr, flush=True)

    def _stop_spinner(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None


class _Spinner:
    def __init__(self) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _spin(self) -> None:
        if self._stopped.wait(_SPINNER_FRAME_S):
            return
        with contextlib.suppress(OSError):
            for frame in itertools.cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"):
                os.write(2, f"\r{frame}".encode())
                if self._stopped.wait(_SPINNER_FRAME_S):
                    break
            os.write(2, b"\r\x1b[K")
