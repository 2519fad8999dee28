"""Starts and stops the whole console."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from cheroot import wsgi

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.errors import FarwatchError
from farwatch.edge.system import state
from farwatch.tools.console.client import BrokerClient
from farwatch.tools.console.history import History
from farwatch.tools.console.tuning import Tuner
from farwatch.tools.console.web import create_app

HOST = "127.0.0.1"
DEFAULT_QUOTA_MB = 1000


@contextlib.contextmanager
def serving(
    broker: MqttSettings, folder: Path, *, port: int, fleet: Path | None = None, quota_mb: float = DEFAULT_QUOTA_MB
) -> Iterator[str]:
    """Yield the page's address. A `port` of 0 takes any that is free."""
    if other := state.holder(folder):
        raise FarwatchError(f"the console in process {other} is using {folder}: stop it, or give another --state-dir")
    state.claim(folder)
    with contextlib.ExitStack() as stack:
        history = stack.enter_context(contextlib.closing(History(folder / "history.sqlite", quota_mb)))
        client = stack.enter_context(contextlib.closing(BrokerClient(broker, history, folder / "progress.sqlite")))
        server = wsgi.Server((HOST, port), create_app(client, Tuner(client, fleet)), numthreads=16, shutdown_timeout=1)
        try:
            server.prepare()
        except OSError:
            raise FarwatchError(f"port {port} is taken or not allowed; choose another with --port") from None
        threading.Thread(target=server.serve, name="web", daemon=True).start()
        stack.callback(server.stop)
        yield f"http://{HOST}:{server.bind_addr[1]}/"


def wait_until_stopped() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
