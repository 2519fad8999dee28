"""Everything that passes between the daemon and its broker."""

import math
import time
from collections.abc import Callable, Sequence

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.tables import Config
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.delivery.home_assistant import HomeAssistant
from farwatch.edge.delivery.live_picture_link import LivePictureLink
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.outgoing import Queue
from farwatch.edge.delivery.picture_link import PictureLink
from farwatch.edge.delivery.resend import Resender
from farwatch.edge.delivery.sender import WINDOW, Sender
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage, Notice, Picture, PictureKind


class Uplink:
    def __init__(
        self,
        config: Config,
        mqtt: MqttSettings,
        device: str,
        outbox: Outbox,
        *plugins: Callable[[EventLink], None],
        pictures_may_leave: Callable[[], bool] = lambda: True,
    ) -> None:
        """Each plug-in may subscribe and set retained state before the link starts.

        `pictures_may_leave` is asked before each picture that waits in the outbox is sent.
        """
        self.outbox = outbox
        self._mqtt, self._device, self._pictures_may_leave = mqtt, device, pictures_may_leave
        self._built_from = _tables_of(config)
        self._link = link = EventLink(mqtt, device)
        self._senders = [Sender(outbox, queue, device, link.wake) for queue in (Queue.EVENTS, Queue.NOTICES)]
        link.chores += [self._send_alerts, Resender(link, outbox, allowed=config.commands.allow_resend).advance]
        self.live_pictures = LivePictureLink(link, mqtt, config.commands)
        self._home_assistant = HomeAssistant(link, config) if config.home_assistant.discovery else None
        shows_latest = config.home_assistant.discovery and not mqtt.last_snapshot
        self._pictures = PictureLink(mqtt, device, outbox, self._way_is_clear, ends_on_newest=shows_latest)
        if not mqtt.last_snapshot:
            link.subscribe(topics.topic(device, topics.LAST_SNAPSHOT), self._clear_retained)
        for attach in plugins:
            attach(link)
        outbox.on_stored, outbox.on_pictures_dropped = self._wake, self._cut_off_pictures
        for each in (link, self._pictures, *[self.live_pictures] * config.commands.allow_pictures):
            each.start()

    @property
    def connected(self) -> bool:
        return self._link.connected

    @property
    def fault(self) -> str | None:
        """Why there is no connection."""
        return self._link.fault

    @property
    def problems(self) -> list[str]:
        refusals = [problem for sender in self._senders for problem in sender.problems]
        of_pictures = self._pictures.problems + self.live_pictures.problems
        return [*self.outbox.problems, *refusals, *self._link.problems, *of_pictures]

    @property
    def waiting(self) -> int:
        return sum(map(self.outbox.depth, Queue))

    def send(
        self, events: Sequence[EventMessage], notices: Sequence[Notice] = (), pictures: Sequence[Picture] = ()
    ) -> None:
        """Queue alerts and their snapshots. This never waits."""
        if events or notices:
            self.outbox.add(events, notices)
            if self._home_assistant:
                self._home_assistant.follow(events)
        for picture in pictures:
            self.send_picture("snapshot", picture)

    def send_picture(self, kind: PictureKind, picture: Picture) -> None:
        """Queue a picture, if the config wants its kind. Any thread may call this."""
        if {"snapshot": True, "crop": self._mqtt.crops, "clip": self._mqtt.clips}[kind]:
            self.outbox.add_picture(topics.of_picture(kind, picture), picture.content)
        if kind == "snapshot" and self._mqtt.last_snapshot:
            self.outbox.add_picture(topics.LAST_SNAPSHOT, picture.content)

    def report_health(self, health: bytes) -> None:
        self._link.retain(topics.topic(self._device, topics.HEALTH), health)

    def adopt(self, config: Config) -> bool:
        """Take a new config and stay connected, or return False if that takes a new uplink."""
        if _tables_of(config) != self._built_from:
            return False
        if self._home_assistant:
            self._home_assistant.describe(config)
        for sender in self._senders:
            sender.retry_now()
        self._link.retry_now()
        self._pictures.retry_now()
        return True

    def drain(self, patience_s: float, go_on: Callable[[], bool], longest_s: float = math.inf) -> None:
        """Wait until nothing is left to send, for as long as `go_on` says so and something leaves in `patience_s`."""
        waiting, progressed, began = 0, time.monotonic(), time.monotonic()
        while self.waiting and go_on() and time.monotonic() < min(progressed + patience_s, began + longest_s):
            if self.waiting != waiting:
                waiting, progressed = self.waiting, time.monotonic()
            time.sleep(0.01)

    def close(self) -> None:
        """Go offline. This takes 1.6 s at most."""
        self.live_pictures.close(0.1)
        self._pictures.close(0.3)
        self._link.close(1.2)

    def _send_alerts(self, connection: Connection) -> None:
        for sender in self._senders:
            sender.advance(connection, may_send=self._is_listened_to())

    def _is_listened_to(self) -> bool:
        return not (self._home_assistant and self._home_assistant.may_be_away)

    def _wake(self, queue: Queue) -> None:
        (self._pictures if queue == Queue.PICTURES else self._link).wake()

    def _cut_off_pictures(self) -> None:
        self._pictures.cut_off()
        self.live_pictures.cut_off()

    def _way_is_clear(self) -> bool:
        alerts_are_out = self.connected and self._is_listened_to() and self.outbox.depth(Queue.EVENTS) <= WINDOW
        return alerts_are_out and self._pictures_may_leave()

    def _clear_retained(self, message: Received) -> None:
        """The broker must not keep a picture from when the config allowed it."""
        if message.payload:
            self._link.send(message.topic, b"", retain=True)


def _tables_of(config: Config) -> object:
    return config.mqtt, config.commands, config.home_assistant
