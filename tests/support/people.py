"""Services that reach people, on loopback, and cameras whose messages a test makes up."""

import contextlib
import email
import email.policy
import itertools
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from farwatch.edge.protocol.payload import new_id
from farwatch.tools.bench.loopback import HOST, free_port
from farwatch.tools.bench.ntfy import INSTALL, Ntfy
from support import needs
from support.messages import event


def ntfy_server(folder, **options):
    return Ntfy(needs.program("ntfy", INSTALL), folder, **options)


class MailServer:
    """Real SMTP. With `refusal`, it turns every message down with those words."""

    def __init__(self, refusal=None):
        self.messages, self._refusal = [], refusal
        self._controller = Controller(self, HOST, free_port(), server_hostname="localhost", ready_timeout=60)

    def url(self, mailbox="guard"):
        return f"mailto://{HOST}:{self._controller.port}?from=relay@example.org&to={mailbox}@example.org"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        if not self._refusal:
            self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self._refusal or "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()


@contextlib.contextmanager
def webhook(answer):
    """Yield an Apprise URL. `answer` takes each request's JSON, and returns a status and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, headers = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            for name, value in (headers | {"Content-Length": "0"}).items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"json://{HOST}:{server.server_port}/hook"
        finally:
            server.shutdown()


def jpeg_of(name):
    """It is all that a relay looks at, and tells one event's picture from another's."""
    return b"\xff\xd8\xff" + name.encode() * 1000 + b"\xff\xd9"


class Cameras:
    """They name no stream, as in version 0.1.0."""

    def __init__(self, client):
        self._client, self.seqs = client, defaultdict(lambda: itertools.count(1))

    def send(self, kind, name, device="mast", **fields):
        message = event(kind, device=device, event=name, seq=next(self.seqs[device]), **fields)
        self._client.publish(f"farwatch/{device}/event", message.model_dump_json(exclude={"stream"}))

    def snapshot(self, name, device="mast"):
        self._client.publish(f"farwatch/{device}/snapshot/{name}/1", jpeg_of(name))

    def alert(self, device="mast", **fields):
        """A start and its picture. Return the event's id."""
        self.send("start", name := new_id(), device, **fields)
        self.snapshot(name, device)
        return name

    def report(self, device="mast", availability="online", **health):
        self._client.publish(f"farwatch/{device}/health", json.dumps({"state": "watching"} | health), retain=True)
        self._client.publish(f"farwatch/{device}/availability", availability, retain=True)
