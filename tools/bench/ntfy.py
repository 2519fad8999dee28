"""A real ntfy server on loopback, for the relay's benchmark and the tests."""

import json
import urllib.request
from pathlib import Path
from typing import Any

from farwatch.tools.bench.loopback import HOST, Server, free_port

INSTALL = "micromamba install -c conda-forge ntfy"


class Ntfy(Server):
    """Keeps its port and its messages across `stop` and `start`."""

    def __init__(self, program: str, folder: Path, *, attachments: bool = True) -> None:
        self.port = free_port()
        self._address = f"http://{HOST}:{self.port}"
        self._config = folder / f"ntfy-{self.port}.yml"
        self._command = [program, "serve", "-c", self._config]
        self._config.write_text(
            f"listen-http: {HOST}:{self.port}\nbase-url: {self._address}\ncache-file: {folder}/ntfy-{self.port}.db\n"
            + f"attachment-cache-dir: {folder}/ntfy-{self.port}\n" * attachments
            + f"visitor-request-limit-exempt-hosts: {HOST}\n"
        )
        self.start()

    def url(self, topic: str) -> str:
        """For Apprise. The mode keeps it from ever taking this for a topic on the public server."""
        return f"ntfy://{HOST}:{self.port}/{topic}?mode=private"

    def messages(self, topic: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._fetch(f"/{topic}/json?poll=1").splitlines()]

    def picture(self, message: dict[str, Any]) -> bytes | None:
        attachment = message.get("attachment")
        return self._fetch(attachment["url"].removeprefix(self._address)) if attachment else None

    def _fetch(self, path: str) -> bytes:
        with urllib.request.urlopen(self._address + path, timeout=30) as response:
            return bytes(response.read())
