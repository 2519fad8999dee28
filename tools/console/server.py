"""Starts and stops the hub's web pages."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from farwatch.edge.errors import InputError
from farwatch.tools.console.access import Gate
from farwatch.tools.console.credentials import Credentials
from farwatch.tools.console.fleet_file import FleetEditor
from farwatch.tools.console.listening import Listener
from farwatch.tools.console.logins import Logins
from farwatch.tools.console.web import create_app
from farwatch.tools.hub.hub import Hub


@contextlib.contextmanager
def web_pages(hub: Hub, listener: Listener, fleet: Path | None, signing_key: Path | None) -> Iterator[str]:
    """Yield the page's address, which holds the token unless the console is shared."""
    credentials = Credentials(hub.folder)
    if listener.is_shared and not credentials.has_password:
        raise InputError("beyond 127.0.0.1 the console needs a password: run this once with --set-password")
    with contextlib.ExitStack() as stack:
        fleet_file = stack.enter_context(contextlib.closing(FleetEditor(hub, fleet, signing_key)))
        server = listener.bind()
        stack.callback(server.stop)
        origin = listener.origin(cast(tuple[str, int], server.bind_addr)[1])
        server.wsgi_app = app = create_app(hub, fleet_file)
        Gate(app, credentials, Logins(hub.database), listener, origin)
        threading.Thread(target=server.serve, name="web", daemon=True).start()
        yield f"{origin}/" if listener.is_shared else f"{origin}/?token={credentials.token}"
