"""Everything that passes between the daemon and its broker."""

import math
import time
from collections.abc import Callable, Sequence

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.tables import Config
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.delivery.commands import CommandServer
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.delivery.handlers import LivePictures, Resender
from farwatch.edge.delivery.home_assistant import HomeAssistant
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.outgoing import QUEUES, Kind
from farwatch.edge.delivery.picture_link import PictureLink, ZoneKeys
from farwatch.edge.delivery.sender import WINDOW, QueueSender, Refusals
from farwatch.edge.evidence.labels import PictureLabel
from farwatch.edge.evidence.pictures import TEST_CARD_SIZE, make_test_card
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import PictureCommand, ResendCommand
from farwatch.edge.protocol.events import EventMessage, EventPicture, MarkedEvent, Notice, PictureKind
from farwatch.edge.protocol.payload import new_id
from farwatch.edge.system.clock import WallTime

# Of the budget's reserve, how much may have been spent once the close-up that starts or confirms an event is sent.
_RESERVE_SHARES = {"possible": 0.5, "confirmed": 1.0}


class Uplink:
    def __init__(
        self,
        config: Config,
        mqtt: MqttSettings,
        device: str,
        outbox: Outbox,
        *plugins: Callable[[EventLink], None],
        services: Sequence[Callable[[CommandServer], None]] = (),
        zones: Callable[[], ZoneKeys] = frozenset,
        knows_zones: Callable[[], bool] = lambda: True,
    ) -> None:
        """Before the link starts, each plug-in may subscribe and set retained state, and each service add commands.

        `zones` gives the privacy zones in force. Pictures wait while `knows_zones` says that a config may add one.
        """
        self.outbox = outbox
        self._mqtt, self._device, self._knows_zones = mqtt, device, knows_zones
        self._built_from = _tables_of(config)
        self._link = link = EventLink(mqtt, device)
        self._refusals = Refusals(outbox, device)
        self._senders = [QueueSender(outbox, queue, device, self._refusals, link.wake) for queue in QUEUES]
        link.chores.append(self._send_alerts)
        self._home_assistant = HomeAssistant(link, config) if config.home_assistant.discovery else None
        shows_latest = config.home_assistant.discovery and not mqtt.last_snapshot
        self._pictures = PictureLink(mqtt, device, outbox, zones, self._way_is_clear, ends_on_newest=shows_latest)
        if not mqtt.last_snapshot:
            link.subscribe(topics.topic(device, topics.LAST_SNAPSHOT), self._clear_retained)

        server, allows = CommandServer(link), config.commands
        self.live_pictures = LivePictures(self._pictures, allows.pictures_per_minute)
        resender = Resender(server, outbox)
        server.serve(topics.RESEND, ResendCommand, resender.handle, None if allows.allow_resend else "allow_resend")
        forbidden_by = None if allows.allow_pictures else "allow_pictures"
        server.serve(topics.PICTURE, PictureCommand, self.live_pictures.handle, forbidden_by)
        for add_commands in services:
            add_commands(server)
        for attach in plugins:
            attach(link)
        outbox.listen(link.wake)
        link.start()
        self._pictures.start()

    @property
    def connected(self) -> bool:
        return self._link.connected

    @property
    def fault(self) -> str | None:
        """Why there is no connection."""
        return self._link.fault

    @property
    def problems(self) -> list[str]:
        return [*self.outbox.problems, *self._refusals.problems, *self._link.problems, *self._pictures.problems]

    @property
    def waiting(self) -> int:
        return sum(map(self.outbox.depth, QUEUES)) + self.outbox.evidence.unsent_count

    def send(
        self, events: Sequence[EventMessage], notices: Sequence[Notice] = (), pictures: Sequence[EventPicture] = ()
    ) -> None:
        """Queue alerts and their snapshots. This never waits."""
        if events or notices:
            self.outbox.add(events, notices)
            if self._home_assistant:
                self._home_assistant.follow(events)
        for picture in pictures:
            self.send_picture("snapshot", picture)

    def send_picture(self, kind: PictureKind, picture: EventPicture, message: EventMessage | None = None) -> None:
        """Store a picture, and send it if the config and the budget allow. Any thread may call this."""
        is_telling = kind == "crop" and message and (message.type == "start" or message.confirms)
        reserve_share = _RESERVE_SHARES[message.level] if message and is_telling else 0
        is_wanted = {"snapshot": True, "crop": self._mqtt.crops, "clip": self._mqtt.clips}[kind]
        self.outbox.evidence.add(kind, picture, to_send=is_wanted and self._can_afford(kind, picture, reserve_share))
        if kind == "snapshot" and self._mqtt.last_snapshot and self._can_afford(topics.LAST_SNAPSHOT, picture):
            self.outbox.evidence.add(topics.LAST_SNAPSHOT, picture, to_send=True)
        self._pictures.wake()

    def report_health(self, health: bytes) -> None:
        self._link.retain(topics.topic(self._device, topics.HEALTH), health)

    def adopt(self, config: Config) -> bool:
        """Take a new config and stay connected, or return False if that takes a new uplink."""
        if _tables_of(config) != self._built_from:
            return False
        if self._home_assistant:
            self._home_assistant.describe(config)
        self._refusals.retry_now()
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
        """Go offline. This takes 1.5 s at most."""
        self._pictures.close(0.3)
        self._link.close(1.2)

    def _send_alerts(self, connection: Connection) -> None:
        for sender in self._senders:
            sender.advance(connection, may_send=self._is_listened_to())

    def _is_listened_to(self) -> bool:
        return not (self._home_assistant and self._home_assistant.may_be_away)

    def _can_afford(self, kind: str, picture: EventPicture, reserve_share: float = 0) -> bool:
        if self.outbox.budget.admits(Kind[kind.upper()], len(picture.content), reserve_share):
            return True
        self.outbox.count_dropped(kind)
        return False

    def _way_is_clear(self) -> bool:
        alerts_are_out = self.connected and self._is_listened_to() and self.outbox.depth("events") <= WINDOW
        return alerts_are_out and self._knows_zones()

    def _clear_retained(self, message: Received) -> None:
        """The broker must not keep a picture from when the config allowed it."""
        if message.payload:
            self._link.send(message.topic, b"", retain=True)


def make_test_event(device: str, when: WallTime, zones: ZoneKeys) -> tuple[list[EventMessage], list[EventPicture]]:
    """A marked start and end, with a picture that shows no privacy zone, to try the path to a phone."""
    fields = {"device": device, "time": when.time, "time_trusted": when.trusted, "event": (event := new_id())}
    fields |= {"test": True, "seq": 0, "frame": 0, "score": 0, "threshold": 0, "box": (0, 0, 0, 0), "chips": ()}
    label = PictureLabel(frame_size=TEST_CARD_SIZE, rotation=0, close_up=None, masked=zones)
    picture = EventPicture(event, 0, label.on_jpeg(make_test_card()))
    return [MarkedEvent.model_validate(fields | {"type": kind}) for kind in ("start", "end")], [picture]


def _tables_of(config: Config) -> object:
    return config.mqtt, config.commands, config.home_assistant
