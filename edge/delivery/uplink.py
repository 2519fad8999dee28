"""Everything that passes between the daemon and its broker."""

import time
from collections.abc import Callable, Sequence

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.tables import Config
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.broker import Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.delivery.home_assistant import HomeAssistant
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.picture_link import PictureLink
from farwatch.edge.delivery.sender import WINDOW
from farwatch.edge.delivery.store import Lane
from farwatch.edge.delivery.viewfinder import Viewfinder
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
        """Each plug-in may subscribe and set retained state before the link starts."""
        self.outbox, self._pictures_may_leave = outbox, pictures_may_leave
        self._config, self._mqtt, self._device = config, mqtt, device
        self._link = link = EventLink(mqtt, device, outbox)
        Arming(link, outbox, allowed=config.commands.allow_disarm)
        self.viewfinder = Viewfinder(link, mqtt, config.commands)
        self._home_assistant = HomeAssistant(link, config) if config.home_assistant.discovery else None
        if not mqtt.last_snapshot:
            link.subscribe(topics.topic(device, topics.LAST_SNAPSHOT), self._clear_retained)
        for attach in plugins:
            attach(link)
        link.start()
        self._pictures = PictureLink(mqtt, device, outbox, self._way_is_clear)

    @property
    def connected(self) -> bool:
        return self._link.connected

    @property
    def fault(self) -> str | None:
        """Why there is no connection."""
        return self._link.fault

    @property
    def problems(self) -> list[str]:
        return [*self.outbox.problems, *self._link.problems, *filter(None, [self._pictures.problem])]

    @property
    def waiting(self) -> int:
        return sum(map(self.outbox.depth, Lane))

    def send(
        self, events: Sequence[EventMessage], notices: Sequence[Notice] = (), pictures: Sequence[Picture] = ()
    ) -> None:
        """Return once everything is in the outbox."""
        if events or notices:
            self.outbox.add(events, notices)
            self._link.wake()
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
        self._pictures.wake()

    def report_health(self, health: bytes) -> None:
        self._link.retain(topics.topic(self._device, topics.HEALTH), health)

    def adopt(self, config: Config) -> bool:
        """Take a new config and stay connected, or return False if that takes a new uplink."""
        old = self._config
        if (config.mqtt, config.commands, config.home_assistant) != (old.mqtt, old.commands, old.home_assistant):
            return False
        if self._home_assistant:
            self._home_assistant.describe(config)
        self._link.retry_now()
        return True

    def flush(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while self.connected and self.waiting and time.monotonic() < deadline:
            time.sleep(0.01)

    def close(self) -> None:
        self.viewfinder.close()
        self._pictures.close()
        self._link.close()

    def _way_is_clear(self) -> bool:
        return self.connected and self.outbox.depth(Lane.EVENTS) <= WINDOW and self._pictures_may_leave()

    def _clear_retained(self, message: Received) -> None:
        """The broker must not keep a picture from when the config allowed it."""
        if message.payload:
            self._link.send(message.topic, b"", retain=True)
