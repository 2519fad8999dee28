"""A real broker and a real MJPEG server on loopback, with faults to order, for the soak run and the tests."""

import contextlib
import getpass
import shutil
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TypeVar

from farwatch.edge.errors import FarwatchError, InputError

HOST = "127.0.0.1"

AnyServer = TypeVar("AnyServer", bound="Server")


def find_mosquitto() -> str:
    if program := shutil.which("mosquitto") or shutil.which(
        "mosquitto", path="/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin"
    ):
        return program
    raise InputError("this needs mosquitto: apt-get install mosquitto")


def free_port() -> int:
    """The system gives it to nobody else for a minute, since it is left in TIME_WAIT. Bind it with SO_REUSEADDR."""
    with socket.create_server((HOST, 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def wait_for_port(port: int, server: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + 20
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((HOST, port), timeout=1):
            return
        time.sleep(0.01)
    server.kill()
    raise FarwatchError(f"{server.args!r} did not start")


class Server:
    """A program that listens on a port of its own."""

    port: int
    _command: list[str | Path]

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_for_port(self.port, self.process)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def __enter__(self: AnyServer) -> AnyServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Mosquitto(Server):
    """Keeps its port, sessions and retained messages across `stop` and `start`."""

    def __init__(self, program: str, folder: Path, settings: str = "allow_anonymous true") -> None:
        self.port = free_port()
        self.url = f"mqtt://{HOST}:{self.port}"
        self._config = folder / f"mosquitto-{self.port}.conf"
        self._command = [program, "-c", self._config]
        # With max_queued_messages 0, for no limit, Debian 12's mosquitto hangs up after each ACL denial.
        self._config.write_text(
            f"user {getpass.getuser()}\nlog_dest none\nmax_queued_messages 1000000\nset_tcp_nodelay true\n"
            f"persistence true\npersistence_file {folder}/mosquitto-{self.port}.db\n"
            f"listener {self.port} {HOST}\n{settings}\n"
        )
        self.start()


class MjpegCamera:
    """Serves each viewer the parts that `stream()` yields, JPEG or not, and hangs up when they end."""

    def __init__(self, stream: Callable[[], Iterable[bytes]], port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                    self.send_response(200)
                    self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
                    self.end_headers()
                    for part in stream():
                        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(part)
                        self.wfile.write(head + part + b"\r\n")

            def log_message(self, *_: object) -> None:
                """Stay quiet."""

        self._server = ThreadingHTTPServer((HOST, port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self._server.server_port}/video"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> "MjpegCamera":
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
