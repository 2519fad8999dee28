"""`command/picture`: answers with a picture of the next frame, where the config allows it.

Encoding and sending have a thread and a connection of their own, so that no frame and no alert waits for them.
Nothing goes through the outbox: a live picture is not worth keeping, nor the wear on an SD card.
"""

from collections import deque

from farwatch.edge.config.delivery import CommandSettings, MqttSettings
from farwatch.edge.delivery.broker import Connection, LostError
from farwatch.edge.delivery.commands import Allowance, answer, listen
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.delivery.link import Link
from farwatch.edge.errors import FarwatchError
from farwatch.edge.evidence.live_picture import ScoredFrame, live_picture
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import PictureCommand

TOO_OFTEN = "this device has sent as many pictures as commands.pictures_per_minute allows"

_MOST_WAITING = 4
_SEND_TIMEOUT_S = 60.0


class LivePictureLink(Link):
    def __init__(self, link: EventLink, mqtt: MqttSettings, settings: CommandSettings) -> None:
        super().__init__("live pictures", mqtt, f"farwatch-{link.device}-viewfinder")
        self._link, self._allowance = link, Allowance(settings.pictures_per_minute, burst_s=10)
        self._waiting: deque[PictureCommand] = deque(maxlen=_MOST_WAITING)
        self._job: tuple[PictureCommand, ScoredFrame] | None = None  # one at a time, so that only one frame is kept
        listen(link, topics.PICTURE, PictureCommand, self._admit, needs=("allow_pictures", settings.allow_pictures))

    def show(self, scored: ScoredFrame) -> None:
        """Take each scored frame. This never waits."""
        if self._waiting and self._job is None:
            self._job = self._waiting.popleft(), scored
            self.retry_now()

    def cut_off(self) -> None:
        self._give_up("the privacy zones have just changed: ask again")
        super().cut_off()

    def _admit(self, command: PictureCommand) -> None:
        if self._allowance.is_spent:
            raise FarwatchError(TOO_OFTEN)
        self._allowance.spend(1)
        self._waiting.append(command)

    def _is_wanted(self) -> bool:
        return self._job is not None

    def _advance(self, connection: Connection) -> None:
        if (job := self._job) is None or connection.lost.is_set():
            return
        command, scored = job
        try:
            if lateness := command.lateness:  # frames may have been away for hours
                raise FarwatchError(lateness)
            reply = live_picture(command, scored).model_dump_json().encode()
            receipt = connection.publish(topics.topic(self._link.device, topics.REPLY, command.id), reply)
            connection.confirm(receipt, "the picture", _SEND_TIMEOUT_S)
        except FarwatchError as error:
            self._give_up(str(error))
        finally:
            self._job = None

    def _fail(self, error: FarwatchError) -> None:
        if not isinstance(error, LostError):  # an idle connection may well have gone stale
            self._give_up(str(error))

    def _give_up(self, reason: str) -> None:
        job, self._job = self._job, None
        if job:
            answer(self._link, job[0], reason)
