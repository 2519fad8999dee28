"""Live pictures for any number of viewers, within what each camera allows."""

import threading
import time
from concurrent.futures import Future

from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol.commands import PictureReply
from farwatch.tools.console.client import PICTURE_WAIT_S, BrokerClient

Chip = tuple[int, int] | None


class Viewfinder:
    """Those who want the same picture share one request, and the rest take turns. No picture is kept, so none can
    outlast a new privacy zone."""

    def __init__(self, client: BrokerClient) -> None:
        self._client, self._lock = client, threading.Lock()
        self._awaited: dict[tuple[str, Chip], Future[PictureReply]] = {}
        self._next_turns: dict[str, float] = {}

    def picture(self, device: str, chip: Chip) -> PictureReply:
        """Raises `FarwatchError` with the reason why there is none."""
        self._client.check_can_show(device)
        with self._lock:
            answer, wait_s = self._awaited.get((device, chip)), None
            if answer is None:
                wait_s = self._take_turn(device)
                answer = self._awaited[device, chip] = Future()
        if wait_s is not None:
            time.sleep(wait_s)
            try:
                answer.set_result(self._client.live_picture(device, chip))
            except Exception as error:  # every viewer must hear of it
                answer.set_exception(error)
            del self._awaited[device, chip]
        return answer.result()

    def _take_turn(self, device: str) -> float:
        now, per_minute = time.monotonic(), self._client.cameras[device].setting("commands", "pictures_per_minute")
        wait_s = max(0, self._next_turns.get(device, now) - now)
        if wait_s > PICTURE_WAIT_S:
            raise FarwatchError(f"the camera allows {per_minute:g} pictures a minute, so the next must wait")
        self._next_turns[device] = now + wait_s + 60 / per_minute
        return wait_s
