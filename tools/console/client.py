"""The console's end of the broker: it files what it hears, and asks for pictures."""

import contextlib
import re
import sqlite3
import time
from collections.abc import Iterator
from concurrent import futures
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.login import public_url
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import PictureCommand, PictureReply, Reply
from farwatch.edge.protocol.events import MarkedEvent, Notice
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.console import cameras
from farwatch.tools.console.history import History
from farwatch.tools.mqtt.parsing import parse
from farwatch.tools.subscriber.alerts import AlertSubscriber
from farwatch.tools.subscriber.progress import Gap
from farwatch.tools.subscriber.subscription import Subscription

PICTURE_WAIT_S = 15.0
JPEG_START = b"\xff\xd8\xff"

_MAX_PICTURE_BYTES = 2 << 20
_CLOCK_SLACK = timedelta(minutes=1)
_TOPIC = re.compile(rf"{topics.ROOT}/({NAME_PATTERN})/(.+)")
_PICTURE_LEVELS = re.compile(rf"({topics.SNAPSHOT}|{topics.CROP})/([^/]{{1,128}})/([0-9]{{1,15}})")
_CLIP_LEVELS = re.compile(rf"{topics.CLIP}/([^/]{{1,128}})")


class BrokerClient:
    def __init__(self, settings: MqttSettings, history: History, folder: Path) -> None:
        self.settings, self.history = settings, history
        self.cameras, progress = cameras.Cameras(folder / "cameras.sqlite"), folder / "progress.sqlite"
        self._skipped: dict[str, Any] = {"count": 0, "latest": None}
        self._requests: dict[str, futures.Future[Reply]] = {}

        client_id = f"farwatch-console-{history.session}"
        states = {topics.topic("+", level): 0 for level in (f"{topics.REPLY}/+", *cameras.LEVELS)}
        pictures = {topics.topic("+", level, "#"): 1 for level in (topics.SNAPSHOT, topics.CROP, topics.CLIP)}
        # A broker limits each session's queue. Apart, neither pictures nor health can crowd alerts out of it.
        self._live = Subscription(settings, f"{client_id}-live", states, self._hear)
        self._links = [
            AlertSubscriber(settings, f"{client_id}-alerts", self._hear_alert, self._note_gap, state=progress),
            Subscription(settings, f"{client_id}-pictures", pictures, self._hear, session=True),
            self._live,
        ]
        for link in self._links:
            link.start()

    def status(self) -> dict[str, Any]:
        fault = next(filter(None, (link.fault for link in self._links)), None)
        changes = {"cameras": self.cameras.changes, "history": self.history.changes}
        return {"broker": public_url(self.settings.url), "fault": fault, "skipped": self._skipped, "changes": changes}

    def check_link(self) -> Connection:
        if (connection := self._live.connection) is None:
            raise FarwatchError("there is no connection to the broker")
        return connection

    def check_can_show(self, device: str) -> None:
        self.check_link()
        state = self.cameras[device].row(time.time())["state"]
        if state in ("offline", "no_signal"):
            raise FarwatchError("the camera is offline" if state == "offline" else "the camera has no signal")

    def live_picture(self, device: str, chip: tuple[int, int] | None) -> PictureReply:
        """Ask a camera for a picture, or raise `FarwatchError` with the reason why there is none."""
        connection = self.check_link()
        command = PictureCommand(id=new_id(), expires=datetime.now(timezone.utc) + _CLOCK_SLACK, chip=chip)
        reply_topic = topics.topic(device, topics.REPLY, command.id)
        answer = self._requests[reply_topic] = futures.Future()
        try:
            receipt = connection.publish(topics.topic(device, topics.PICTURE), command.model_dump_json().encode())
            connection.confirm(receipt, "the request")
            reply = answer.result(PICTURE_WAIT_S)
        except futures.TimeoutError:
            raise FarwatchError(f"the camera sent no picture in {PICTURE_WAIT_S:g} seconds") from None
        finally:
            self._requests.pop(reply_topic, None)
        if not isinstance(reply, PictureReply):
            raise FarwatchError(reply.error or "the camera refused")
        return reply

    def close(self) -> None:
        for link in self._links:
            link.close()
        self.cameras.close()

    def _hear_alert(self, message: Received) -> None:
        if message.topic.rpartition("/")[2] not in cameras.LEVELS:  # those come on the live link too
            self._hear(message)

    def _note_gap(self, gap: Gap) -> None:
        with _writing_history():
            self.history.add_gap(gap, time.time())

    def _hear(self, message: Received) -> None:
        try:
            with _writing_history():
                self._file(message)
        except ValueError as error:
            self._skipped.update(count=self._skipped["count"] + 1, latest=f"{message.topic[:200]}: {_cause(error)}")

    def _file(self, message: Received) -> None:
        if not (named := _TOPIC.fullmatch(message.topic)):
            raise ValueError("that is not a device's id")
        (device, level), payload = named.groups(), message.payload
        if level in cameras.LEVELS:
            self.cameras.hear(device, level, payload, time.time(), retained=message.retained)
        elif level == topics.EVENT:
            self.history.add_event(parse(MarkedEvent, device, payload), time.time())
        elif level == topics.NOTICE:
            self.history.add_notice(parse(Notice, device, payload), time.time())
        elif level.startswith(topics.REPLY):
            self._take_reply(device, message)
        elif len(payload) > _MAX_PICTURE_BYTES:
            raise ValueError(f"it is over {_MAX_PICTURE_BYTES:,} bytes")
        elif (picture := _PICTURE_LEVELS.fullmatch(level)) and payload.startswith(JPEG_START):
            self.history.add_picture(device, picture[2], picture[1], int(picture[3]), payload)
        elif (clip := _CLIP_LEVELS.fullmatch(level)) and payload[4:8] == b"ftyp":
            self.history.add_picture(device, clip[1], topics.CLIP, 0, payload)
        else:
            raise ValueError("it is not an event's JPEG or MP4")

    def _take_reply(self, device: str, message: Received) -> None:
        if message.topic in self._requests:  # others answer someone else
            reply = parse(Reply, device, message.payload)
            reply = parse(PictureReply, device, message.payload) if reply.ok else reply
            if answer := self._requests.pop(message.topic, None):
                answer.set_result(reply)


@contextlib.contextmanager
def _writing_history() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise FarwatchError(f"the history cannot be written ({error}), so the broker keeps new alerts") from None


def _cause(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"its “{'.'.join(map(str, fault['loc']))}” is {'missing' if fault['type'] == 'missing' else 'not valid'}"
    return "it is not JSON" if " at line " in str(error) else str(error)
