"""`command/picture`: answers with a look at the next frame, where the config allows it.

Encoding and sending have a thread and a connection of their own, so that no frame and no alert waits for them.
Nothing goes through the outbox: a live picture is not worth keeping, nor the wear on an SD card.
"""

import contextlib
import logging
import queue
import threading
import time
from collections import deque

from farwatch.edge.config.delivery import CommandSettings, MqttSettings
from farwatch.edge.delivery.broker import Connection
from farwatch.edge.delivery.commands import answer, listen
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.errors import FarwatchError
from farwatch.edge.evidence.live_picture import ScoredFrame, live_picture
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import PictureCommand

log = logging.getLogger(__name__)

PICTURE = f"{topics.COMMAND}/picture"
TOO_OFTEN = "this device has sent as many pictures as commands.pictures_per_minute allows"

_MOST_WAITING = 4
_BURST_S = 10.0
_LINGER_S = 30.0
_SEND_TIMEOUT_S = 60.0


class Viewfinder:
    def __init__(self, link: EventLink, mqtt: MqttSettings, settings: CommandSettings) -> None:
        self._link, self._mqtt, self._settings = link, mqtt, settings
        self._waiting: deque[PictureCommand] = deque(maxlen=_MOST_WAITING)
        self._jobs: queue.SimpleQueue[tuple[PictureCommand, ScoredFrame] | None] = queue.SimpleQueue()
        self._idle = threading.Lock()  # held from `show` to the end of sending, so that only one frame is kept
        self._paid_until = 0.0
        self._connection: Connection | None = None
        listen(link, PICTURE, PictureCommand, self._admit)
        if settings.allow_pictures:
            threading.Thread(target=self._run, name="viewfinder", daemon=True).start()

    def show(self, scored: ScoredFrame) -> None:
        """Take each scored frame. This never waits."""
        if self._waiting and self._idle.acquire(blocking=False):
            self._jobs.put((self._waiting.popleft(), scored))

    def close(self) -> None:
        self._jobs.put(None)

    def _admit(self, command: PictureCommand) -> None:
        now = time.monotonic()
        if not self._settings.allow_pictures:
            answer(self._link, command, "commands.allow_pictures is not set in this device's config")
        elif objection := command.lateness or (TOO_OFTEN if self._paid_until > now + _BURST_S else None):
            answer(self._link, command, objection)
        else:
            self._paid_until = max(self._paid_until, now) + 60 / self._settings.pictures_per_minute
            self._waiting.append(command)

    def _run(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                while job := self._jobs.get(timeout=_LINGER_S):
                    self._serve(*job)
                    del job  # the frame's buffer goes back to its pool
                break
            self._hang_up()
        self._hang_up()

    def _serve(self, command: PictureCommand, scored: ScoredFrame) -> None:
        try:
            self._send(command, scored)
        except FarwatchError as error:
            answer(self._link, command, str(error))
            self._hang_up()
        except Exception:  # were this thread to end, every later request would go unanswered
            log.exception("a picture could not be sent")
        self._idle.release()

    def _send(self, command: PictureCommand, scored: ScoredFrame) -> None:
        if lateness := command.lateness:  # frames may have been away for hours
            raise FarwatchError(lateness)
        reply, device = live_picture(command, scored).model_dump_json().encode(), self._link.device
        if self._connection is None or self._connection.lost.is_set():
            self._connection = Connection(self._mqtt, f"farwatch-{device}-viewfinder")
        receipt = self._connection.publish(topics.topic(device, topics.REPLY, command.id), reply)
        self._connection.confirm(receipt, "the picture", _SEND_TIMEOUT_S)

    def _hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
