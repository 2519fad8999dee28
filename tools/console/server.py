"""Starts and stops the whole console."""

import contextlib
import gc
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.system import state
from farwatch.tools.console.access import Gate
from farwatch.tools.console.client import BrokerClient
from farwatch.tools.console.credentials import Credentials
from farwatch.tools.console.fleet_file import FleetFile
from farwatch.tools.console.history import History
from farwatch.tools.console.listening import Listener
from farwatch.tools.console.web import create_app

DEFAULT_QUOTA_MB = 1000


@contextlib.contextmanager
def serving(
    broker: MqttSettings,
    folder: Path,
    listener: Listener,
    *,
    fleet: Path | None = None,
    signing_key: Path | None = None,
    quota_mb: float = DEFAULT_QUOTA_MB,
) -> Iterator[str]:
    """Yield the page's address, which holds the token unless the console is shared."""
    if other := state.holder(folder):
        raise FarwatchError(f"the console in process {other} is using {folder}: stop it, or give another --state-dir")
    state.claim(folder)
    credentials = Credentials(folder)
    if listener.is_shared and not credentials.has_password:
        raise InputError("beyond 127.0.0.1 the console needs a password: run this once with --set-password")
    with contextlib.ExitStack() as stack:
        history = stack.enter_context(contextlib.closing(History(folder / "history.sqlite", quota_mb)))
        client = stack.enter_context(contextlib.closing(BrokerClient(broker, history, folder)))
        fleet_file = stack.enter_context(contextlib.closing(FleetFile(client, fleet, signing_key)))
        server = listener.bind()
        stack.callback(server.stop)
        origin = listener.origin(cast(tuple[str, int], server.bind_addr)[1])
        server.wsgi_app = app = create_app(client, fleet_file)
        Gate(app, credentials, listener, origin)
        threading.Thread(target=server.serve, name="web", daemon=True).start()
        yield f"{origin}/" if listener.is_shared else f"{origin}/?token={credentials.token}"


def wait_until_stopped() -> None:
    gc.freeze()  # or each full collection walks all that was imported, while a page waits
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
