"""Runs the CLI in a pseudo-terminal, and shows tests the screen that a person would see."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pyte

from tests.support.home import PENNY, eventually


class Terminal:
    def __init__(self, home, *words, rows=24, columns=80, program=PENNY, **env):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self.screen.write_process_input = self.type  # Answers questions about the cursor's position.
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self.process = subprocess.Popen(
            [program, *words],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=home.env | {"TERM": "xterm-256color"} | env,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    @property
    def text(self):
        """All that is on the screen, and all that scrolled off it."""
        self.read()
        rows = [*self.screen.history.top, *(self.screen.buffer[y] for y in range(self.screen.lines))]
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)).rstrip() for row in rows).rstrip()

    def type(self, keys):
        os.write(self.master, keys.encode())

    def wait_for(self, words, times=1):
        try:
            eventually(lambda: self.text.count(words) >= times)
        except AssertionError:
            raise AssertionError(f"{words!r} never showed:\n{self.text}") from None

    def enter(self, keys, then="\r"):
        """Type at the chat's prompt, once it is waiting."""
        eventually(lambda: re.search(r"\n>\n+.* context .*\Z", self.text))
        self.type(keys + then)

    def wait(self):
        eventually(lambda: self.read() or self.process.poll() is not None)
        self.read()
        return self.process.returncode

    def read(self):
        while select.select([self.master], [], [], 0)[0]:
            try:
                data = os.read(self.master, 65536)
            except OSError:
                return
            self.raw += data
            self._stream.feed(data)
