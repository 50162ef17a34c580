"""Tells systemd, if it is listening, that the daemon is ready, alive or stopping."""

import asyncio
import contextlib
import os
import socket


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that key commands and model servers cannot speak for the daemon.
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        interval, pid = os.environ.pop("WATCHDOG_USEC", ""), os.environ.pop("WATCHDOG_PID", str(os.getpid()))
        self._feed_every_s = int(interval) / 3e6 if interval.isdecimal() and pid == str(os.getpid()) else 0

    def ready(self) -> None:
        self._send("READY=1")
        if self._address and self._feed_every_s:
            self._feed_watchdog()

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def _feed_watchdog(self) -> None:
        """On the event loop, so that a loop that hangs is noticed."""
        self._send("WATCHDOG=1")
        asyncio.get_running_loop().call_later(self._feed_every_s, self._feed_watchdog)

    def _send(self, message: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, address)
