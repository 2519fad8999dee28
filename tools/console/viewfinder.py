"""Live pictures for any number of viewers, within what each camera allows."""

import threading
import time
from concurrent.futures import Future
from datetime import datetime, timedelta, timezone

from farwatch.edge.delivery.broker import Received
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import PictureCommand, PictureReply
from farwatch.edge.protocol.payload import new_id
from farwatch.tools.hub.hub import Hub
from farwatch.tools.mqtt.client import CommandClient, granted

PICTURE_WAIT_S = 15.0

_WHY_NO_PICTURE = {
    "offline": "the camera is offline",
    "no_signal": "the camera has no signal",
    "asleep": "the camera is asleep",
}
_CLOCK_SLACK = timedelta(minutes=1)

Chip = tuple[int, int] | None


class Viewfinder:
    """Those who want the same picture share one request, and the rest take turns. No picture is kept, so none can
    outlast a new privacy zone."""

    def __init__(self, hub: Hub) -> None:
        self._hub, self._lock = hub, threading.Lock()
        self._awaited: dict[tuple[str, Chip], Future[PictureReply]] = {}
        self._next_turns: dict[str, float] = {}
        self._client = CommandClient()
        hub.on_reply = self._take_reply

    def picture(self, device: str, chip: Chip) -> PictureReply:
        """Raises `FarwatchError` with the reason why there is none."""
        self._hub.check_link()
        state = self._hub.cameras[device].row(time.time())["state"]
        if state in _WHY_NO_PICTURE:
            raise FarwatchError(_WHY_NO_PICTURE[state])
        with self._lock:
            answer, wait_s = self._awaited.get((device, chip)), None
            if answer is None:
                wait_s = self._take_turn(device)
                answer = self._awaited[device, chip] = Future()
        if wait_s is not None:
            time.sleep(wait_s)
            try:
                answer.set_result(self._ask(device, chip))
            except Exception as error:  # every viewer must hear of it
                answer.set_exception(error)
            del self._awaited[device, chip]
        return answer.result()

    def _ask(self, device: str, chip: Chip) -> PictureReply:
        connection = self._hub.check_link()
        command = PictureCommand(id=new_id(), expires=datetime.now(timezone.utc) + _CLOCK_SLACK, chip=chip)
        for payload in self._client.ask(connection, device, topics.PICTURE, command, PICTURE_WAIT_S):
            try:
                return granted(PictureReply, device, payload)
            except ValueError:
                raise FarwatchError("the camera's answer makes no sense") from None
            except FarwatchError as error:  # the page names the camera already, and would give it a capital
                raise FarwatchError(str(error).removeprefix(f"{device} refused the request: ")) from None
        raise FarwatchError(f"the camera sent no picture in {PICTURE_WAIT_S:g} seconds")

    def _take_reply(self, message: Received) -> None:
        self._client.hear(message)

    def _take_turn(self, device: str) -> float:
        now, per_minute = time.monotonic(), self._hub.cameras[device].setting("commands", "pictures_per_minute")
        wait_s = max(0, self._next_turns.get(device, now) - now)
        if wait_s > PICTURE_WAIT_S:
            raise FarwatchError(f"the camera allows {per_minute:g} pictures a minute, so the next must wait")
        self._next_turns[device] = now + wait_s + 60 / per_minute
        return wait_s
