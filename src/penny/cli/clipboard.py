"""Copies text to the clipboard."""

import base64
import os
import subprocess
from contextlib import suppress
from pathlib import Path

_TIMEOUT_S = 5
# In order: the variable that shows a program to be of use here, the program, and where it puts the text.
_COPIERS = (
    ("WAYLAND_DISPLAY", ["wl-copy"], "the clipboard"),
    ("DISPLAY", ["xclip", "-selection", "clipboard"], "the clipboard"),
    ("DISPLAY", ["xsel", "--clipboard", "--input"], "the clipboard"),
    ("TERM_PROGRAM", ["pbcopy"], "the clipboard"),
    ("TMUX", ["tmux", "load-buffer", "-w", "-"], "tmux's buffer"),
)


def copy(text: str) -> str:
    """Gives a sentence that says where the text went."""
    data = text.encode()
    for variable, program, place in _COPIERS:
        if os.environ.get(variable):
            with suppress(OSError, subprocess.SubprocessError):
                # Some stay behind to serve the text, and would hold a pipe open.
                unread = subprocess.DEVNULL
                subprocess.run(program, input=data, stdout=unread, stderr=unread, timeout=_TIMEOUT_S, check=True)
                return f"Copied to {place}."
    # This reaches the person's own machine over SSH too, but a terminal does not say whether it obeyed.
    Path("/dev/tty").write_bytes(b"\x1b]52;c;" + base64.b64encode(data) + b"\x07")
    return "Sent to the terminal's clipboard. If nothing pastes, allow OSC 52 there, or install wl-clipboard or xclip."
