"""Tell systemd how the service is doing, as sd_notify(3) does. Outside a service this does nothing."""

import contextlib
import os
import socket
import time


class Watchdog:
    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")  # popped, so that no hook speaks for the service
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._period_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / 10
        self._due = 0.0

    def ready(self) -> None:
        self._send("READY=1")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def show(self, status: str) -> None:
        self._send(f"STATUS={' '.join(status.splitlines())}")

    def feed(self) -> None:
        if self._period_s and time.monotonic() >= self._due:
            self._due = time.monotonic() + self._period_s
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
                sender.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)
