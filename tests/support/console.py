"""A console on loopback, a camera's stand-in, and a script's and a browser's view of it."""

import base64
import contextlib
import http.client
import itertools
import json
import re
import time
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.evidence.pictures import to_jpeg
from farwatch.tools.console.listening import Listener
from farwatch.tools.console.server import serving
from support.messages import event

MARKUP = '<img src=x onerror="document.title=1">'
FLEET = """\
# our cameras
[devices.cam.detector]
threshold = 0.45  # measured in May

[devices.cam.zones.garden]  # the neighbour's
polygon = [[0.6, 0.6], [1, 0.6], [1, 1], [0.6, 1]]
privacy = true

# still in its box
[devices.spare]
"""
FRAME = 1600, 1200


class StandIn:
    """Says what a camera would, through a `Subscriber`. Once it has told its health, it answers for pictures."""

    def __init__(self, others, device="cam"):
        self._others, self._device, self._seq = others, device, itertools.count(1)
        self.refusal, self.asked = None, []

    def send(self, level, payload, retain=False):
        self._others.publish(f"farwatch/{self._device}/{level}", payload, retain)

    def health(self, **fields):
        self._others.client.message_callback_add(f"farwatch/{self._device}/command/picture", self._answer)
        usual = {"state": "watching", "fps": 3, "time": time.time(), "time_trusted": True}
        self.send("health", json.dumps(usual | fields), retain=True)

    def report(self, **fields):
        self.send("config/reported", json.dumps({"revision": 0} | fields), retain=True)

    def alert(self, name, kind="start", **fields):
        usual = {"device": self._device, "event": name, "seq": next(self._seq), "frame_size": FRAME}
        self.send("event", event(kind, **usual | fields).model_dump_json())

    def _answer(self, client, _, message):
        command = json.loads(message.payload)
        self.asked.append((time.monotonic(), command["chip"]))
        jpeg = base64.b64encode(to_jpeg(np.full((600, 800), 130, np.uint8))).decode()
        reply = {
            "id": command["id"],
            "ok": not self.refusal,
            "error": self.refusal,
            "jpeg": jpeg,
            "scores": [[0, 0]] * 2,
        }
        reply |= {"box": [0, 0, 800, 600], "frame_size": FRAME, "chip_size": [800, 600], "threshold": 1, "resting": 0}
        client.publish(f"farwatch/{self._device}/reply/{command['id']}", json.dumps(reply | {"sharpness": 1}))


def place(page, x, y):
    """On the screen, of a point of the camera's view."""
    box = page.locator(".split .stage").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def fits(page):
    """Whether nothing is off the side of the screen."""
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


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


def cookie_of(response):
    return {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}


def log_in(url, password, headers=None, **options):
    form = ask(url, "/", token=False, headers=headers, **options)
    csrf = re.search(r'name="csrf_token" value="(.+?)"', form.content.decode())[1]
    headers = (headers or {}) | cookie_of(form)
    return ask(url, "/", f"csrf_token={csrf}&password={password}", token=False, headers=headers, **options)
