"""The hub's command line, which holds no secret, and the files that it names."""

import secrets
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from farwatch.edge.config.loading import read_text
from farwatch.edge.errors import InputError
from farwatch.edge.system.files import write_whole
from farwatch.tools.bench.loopback import HOST, free_port
from farwatch.tools.fleet.broker.certificates import CERTIFICATE, CERTIFICATE_KEY, provide_certificates
from farwatch.tools.up.folder import StateFolder


class HubOptions(NamedTuple):
    port: int
    to: Sequence[str] = ()
    routes: Path | None = None
    listen: str | None = None
    url: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    identify: bool = True
    command: Literal["hub", "console"] = "hub"

    @property
    def is_shared(self) -> bool:
        return self.listen not in (None, HOST) or bool(self.url or self.tls_cert)

    def prepare(self, folder: StateFolder) -> list[str]:
        """Write what the hub will need, and return its command and options."""
        if self.to:
            if not all(url.isprintable() for url in self.to):
                raise InputError("--to: a URL cannot hold a line break or another control character")
            write_whole(folder.destinations, "".join(f"{url}\n" for url in self.to).encode())
        files = {"--routes": self.routes, "--tls-cert": self.tls_cert, "--tls-key": self.tls_key}
        if folder.destinations.exists():
            files["--to-file"] = folder.destinations
        if self.is_shared:
            _provide_password(folder)
        if self.is_shared and not self.tls_cert:
            files |= self._provide_certificate(folder.path / "tls")
        port = self.port or free_port()  # so that the address outlasts a restart of the hub
        values = {"--port": str(port), "--listen": self.listen, "--url": self.url}
        values |= {option: str(path.absolute()) for option, path in files.items() if path}
        words = [self.command, *(f"{option}={value}" for option, value in values.items() if value)]
        return words if self.identify else [*words, "--no-identify"]

    def _provide_certificate(self, folder: Path) -> dict[str, Path]:
        """A container has a new name at each start, and a new certificate would make browsers warn again."""
        folder.mkdir(mode=0o700, exist_ok=True)
        hosts = ["localhost", HOST, urlsplit(self.url or "").hostname]
        if not (folder / CERTIFICATE).exists():
            hosts.append(socket.gethostname())
        provide_certificates(folder, folder, [host for host in hosts if host])
        return {"--tls-cert": folder / CERTIFICATE, "--tls-key": folder / CERTIFICATE_KEY}


def _provide_password(folder: StateFolder) -> None:
    """The file's password is the console's, whether it was made here or its owner has changed it."""
    from farwatch.tools.console.credentials import Credentials, set_password  # 10 MB that most starts do not need

    if not folder.console_password.exists():
        write_whole(folder.console_password, f"{secrets.token_urlsafe(12)}\n".encode())
    password = "".join(read_text(folder.console_password).splitlines()[:1])
    folder.hub.mkdir(mode=0o700, exist_ok=True)
    if not Credentials(folder.hub).is_password(password):  # setting it again would log everyone out
        try:
            set_password(folder.hub, password)
        except InputError as error:
            raise InputError(f"{folder.console_password}: {error}") from None
