"""Where the console listens, and the server that does it."""

import contextlib
import ipaddress
import logging
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from farwatch.edge.errors import FarwatchError, InputError

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"

_THREADS = 32  # each viewer of a live picture holds one


@dataclass(frozen=True)
class Listener:
    """Raises `InputError` for any set-up that would send a password or a picture in the clear."""

    port: int
    address: str = LOOPBACK
    url: str | None = None
    """As people type it."""
    tls_cert: Path | None = None
    tls_key: Path | None = None
    proxy: str | None = None
    """The IP address of a proxy that ends TLS."""

    def __post_init__(self) -> None:
        _ip_address("--listen", self.address)
        if self.proxy:
            _ip_address("--proxy", self.proxy)
        if self.tls_key and not self.tls_cert:
            raise InputError("--tls-key needs --tls-cert")
        if self.is_shared and not (self.tls_cert or self.proxy):
            raise InputError("beyond 127.0.0.1 the console needs --tls-cert and --tls-key, or --proxy")
        if self.url is None and self.proxy:
            raise InputError("give --url with the address that people will type, such as https://cameras.example.org")
        if self.url is not None:
            _origin(self.url)

    @property
    def is_shared(self) -> bool:
        return self.address != LOOPBACK or bool(self.url or self.tls_cert or self.proxy)

    @property
    def takes_any_name(self) -> bool:
        """As behind a container's published port, where neither the host's name nor its port is known."""
        return self.url is None and ipaddress.ip_address(self.address).is_unspecified

    def origin(self, port: int) -> str:
        """As a browser spells it, once the port is known."""
        if self.takes_any_name:
            return _origin(f"https://localhost:{port}")
        host = f"[{self.address}]" if ":" in self.address else self.address
        return _origin(self.url or f"https://{host}:{port}") if self.is_shared else f"http://{host}:{port}"

    def is_proxy(self, peer: str) -> bool:
        address = ipaddress.ip_address(peer)
        return (getattr(address, "ipv4_mapped", None) or address) == ipaddress.ip_address(self.proxy or "")

    def bind(self) -> wsgi.Server:
        """The server has no application yet, since that must know the port."""
        server = _Server((self.address, self.port), None, numthreads=_THREADS, shutdown_timeout=1)
        if self.tls_cert:
            try:
                server.ssl_adapter = _Tls(str(self.tls_cert), str(self.tls_key or self.tls_cert))
            except OSError as error:
                cause = "they are not a PEM certificate and its key" if isinstance(error, ssl.SSLError) else None
                raise InputError(f"cannot use --tls-cert and --tls-key: {cause or error.strerror}") from None
        try:
            server.prepare()
        except OSError:
            hint = "" if self.address == LOOPBACK else f", or check that {self.address} is this machine's"
            raise FarwatchError(f"port {self.port} is taken or not allowed; choose another with --port{hint}") from None
        return server


class _Server(wsgi.Server):
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """Only sockets' faults come here, such as each visit of a browser that does not trust the certificate."""
        log.debug("%s", msg, exc_info=traceback)


class _Tls(BuiltinSSLAdapter):
    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, Any]]:
        """cheroot's own shakes hands in the thread that accepts, so one stalled phone would hold up everyone."""
        secure = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return secure, {"wsgi.url_scheme": "https"}


def _ip_address(option: str, text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        raise InputError(f"{option} takes an IP address, not {text!r}") from None


def _origin(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip().lower())
        is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment or parts.username)
        if parts.scheme == "https" and parts.hostname and is_bare and parts.port != 0:
            return f"https://{parts.netloc.encode('idna').decode().removesuffix(':443')}"
    raise InputError("--url takes https://HOST or https://HOST:PORT, with no path")
