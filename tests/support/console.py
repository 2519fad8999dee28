"""A console on loopback, and a script's view of it."""

import contextlib
import http.client
import json
from types import SimpleNamespace
from urllib.parse import urlsplit

from farwatch.edge.config.delivery import MqttSettings
from farwatch.tools.console.listening import Listener
from farwatch.tools.console.server import serving


def console_at(broker, folder, listener=None, **options):
    return serving(MqttSettings(url=broker.url), folder, listener or Listener(0), **options)


def ask(url, path, body=None, *, headers=None, token=True, **connecting):
    """GET, or POST a form (text) or JSON. With `token`, it sends the one in `url`."""
    parts = urlsplit(url)
    sent = {"Authorization": f"Bearer {parts.query.removeprefix('token=')}"} if token else {}
    if body is not None:
        sent["Content-Type"] = "application/x-www-form-urlencoded" if isinstance(body, str) else "application/json"
        body = body if isinstance(body, str) else json.dumps(body)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    with contextlib.closing(kind(parts.hostname, parts.port, timeout=60, **connecting)) as connection:
        connection.request("GET" if body is None else "POST", path, body, sent | (headers or {}))
        response = connection.getresponse()
        content = response.read()
    fields = json.loads(content) if response.headers["Content-Type"] == "application/json" else None
    return SimpleNamespace(status=response.status, headers=response.headers, content=content, json=fields)
