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
from farwatch.edge.evidence.clips import OpenClip, Prelude
from farwatch.edge.evidence.labels import PictureLabel
from farwatch.edge.evidence.pictures import Photographer, snapshot, surroundings, to_jpeg
from farwatch.edge.frame import Box, Frame
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.tools.console.listening import Listener
from farwatch.tools.console.server import web_pages
from farwatch.tools.hub.hub import Hub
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
        message = event(kind, **usual | fields)
        self.send("event", message.model_dump_json())
        return message

    def apart(self, name, place, **fields):
        """An event that is an incident of its own, since no other `place` from 0 to 15 is near it."""
        row, column = divmod(place, 4)
        return self.alert(name, **{"box": (100 + 400 * column, 100 + 320 * row, 10, 10)} | fields)

    def snapshot(self, message, masked=()):
        self.send(f"snapshot/{message.event}/{message.frame}", snapshot_of(message, masked))

    def _answer(self, client, _, message):
        command = json.loads(message.payload)
        self.asked.append((time.monotonic(), command.get("chip")))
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


def snapshot_of(message, masked=()):
    """As a camera draws it, of a grey view with a bright target."""
    box, pixels = Box(*message.box), np.full(FRAME[::-1], 130, np.uint8)
    pixels[box.y : box.y + box.height, box.x : box.x + box.width] = 255
    photographer = Photographer(MaskedFrame(Frame(pixels, 0)))
    label = PictureLabel(frame_size=FRAME, rotation=0, close_up=surroundings(box, FRAME), masked=masked)
    return label.on_jpeg(to_jpeg(snapshot(photographer.view, photographer.crop(box), message)))


def clip_bytes():
    """Two seconds, as a camera encodes them."""
    frames = [MaskedFrame(Frame(np.full((200, 200), 20 * number, np.uint8), number / 5)) for number in range(11)]
    clip = OpenClip(event(box=(90, 90, 9, 9)), frames[0], Prelude(), 0)
    for frame in frames[1:]:
        clip.add(frame, frame.time)
    return clip.encode("")


def place(page, x, y):
    """On the screen, of a point of the camera's view."""
    box = page.locator(".split .stage").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def fits(page):
    """Whether nothing is off the side of the screen."""
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@contextlib.contextmanager
def console_at(broker, folder, listener=None, *, fleet=None, signing_key=None):
    with (
        Hub(MqttSettings(url=broker.url), folder) as hub,
        web_pages(hub, listener or Listener(0), fleet, signing_key) as address,
        hub.listening(),
    ):
        yield address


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
