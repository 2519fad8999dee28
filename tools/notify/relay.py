"""Files what comes from the broker as news that is owed, and keeps the senders at work."""

import logging
import re
import threading
import time
from datetime import date, datetime
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.delivery.broker import Received
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import MarkedEvent, Notice
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.payload import new_id
from farwatch.edge.protocol.report import Report
from farwatch.tools.mqtt.parsing import parse
from farwatch.tools.notify.audience import Audience
from farwatch.tools.notify.faults import Change, FaultMonitor
from farwatch.tools.notify.news import RELAY, Alert, Bulletin, News
from farwatch.tools.notify.sender import Sender
from farwatch.tools.notify.store import OWED_DAYS, Earliest, Store, StoreError
from farwatch.tools.notify.wording import counted
from farwatch.tools.subscriber.alerts import AlertSubscriber
from farwatch.tools.subscriber.progress import Gap
from farwatch.tools.subscriber.subscription import Subscription

log = logging.getLogger(__name__)

MAX_PICTURE_BYTES = 5_000_000

_JPEG_START = b"\xff\xd8"
_SETTLED_S = 5.0  # by then the broker has sent the states that it retains
_PRUNE_EVERY_S = 60.0
_STOP_S = 8.0  # a service that works has answered by then


class _ReportedConfig(BaseModel):
    interval_s: float = Field(gt=0, validation_alias=AliasPath("health", "interval_s"))


class Relay:
    """Runs from `__enter__` to `__exit__`. Call `tend` about once a second."""

    def __init__(self, broker: MqttSettings, audience: Audience, folder: Path) -> None:
        self._audience, self._store = audience, Store(folder / "notify.sqlite")
        self._senders = {d.id: Sender(d, wording, self._store) for d, wording in audience.destinations.items()}
        self._store.settle_destinations(self._senders, audience.earliest)
        self._monitor, self._lock = FaultMonitor(self._store.told_faults()), threading.Lock()
        self._changes: list[Change] = []
        """Not yet on the disk."""
        self._last_daily: dict[str, date] = {}
        self._uptime_s = self._pruned_at_s = 0.0
        self._fault: str | None = None
        self._has_checked_routes = False
        client_id = f"farwatch-notify-{self._store.session}"
        self._alerts = AlertSubscriber(
            broker, client_id, self._hear, self._hear_gap, state=folder / "subscriber.sqlite"
        )
        # Pictures have a session of their own, so that they cannot crowd alerts out of the broker's queue.
        others = {topics.topic("+", topics.SNAPSHOT, "+", "+"): 1, topics.topic("+", topics.REPORTED): 0}
        self._pictures = Subscription(broker, f"{client_id}-pictures", others, self._hear, session=True)

    def __enter__(self) -> "Relay":
        self._pictures.start()
        self._alerts.start()
        for sender in self._senders.values():
            sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        for sender in self._senders.values():
            sender.stop()
        self._alerts.close()
        self._pictures.close()
        deadline = time.monotonic() + _STOP_S
        for sender in self._senders.values():
            sender.join(max(deadline - time.monotonic(), 0))
        self._store.close()

    @property
    def is_listening(self) -> bool:
        return self._alerts.connected and self._pictures.connected

    @property
    def faults(self) -> list[str]:
        return list(filter(None, (self._fault, *(sender.fault for sender in self._senders.values()))))

    def tend(self, elapsed_s: float) -> None:
        self._uptime_s += elapsed_s
        fault = None if self._alerts.connected else self._alerts.fault or "connecting"
        with self._lock:
            self._changes += self._monitor.advance(elapsed_s, fault)
            try:
                self._file_changes()
                if self._uptime_s >= _SETTLED_S:
                    self._check_routes()
                    self._file_daily_lines()
                    self._prune()
            except StoreError as error:
                fault = str(error)
        fault = fault or self._pictures.fault
        if fault not in (None, "connecting", self._fault):
            log.warning("%s", fault)
        self._fault = fault

    def _hear(self, message: Received) -> None:
        _, device, level, *rest = message.topic.split("/")
        try:
            if not re.fullmatch(NAME_PATTERN, device):
                raise ValueError("no device has such an id")
            if level == topics.SNAPSHOT:
                self._hear_picture(device, rest[0], message.payload)
            elif level in (topics.EVENT, topics.NOTICE):
                self._hear_message(device, level, message.payload)
            else:
                with self._lock:
                    self._hear_state(device, level, message.payload)
        except ValueError as error:
            log.warning("skipped a message on %r: %r", message.topic, str(error).partition("\n")[0])

    def _hear_picture(self, device: str, event: str, jpeg: bytes) -> None:
        if not jpeg.startswith(_JPEG_START) or len(jpeg) > MAX_PICTURE_BYTES:
            raise ValueError(f"it is not a JPEG of up to {MAX_PICTURE_BYTES:,} bytes")
        self._store.add_picture(device, event, jpeg, time.time())

    def _hear_message(self, device: str, level: str, payload: bytes) -> None:
        """Any of an event's messages can be the first that suits a route: its target may have entered a zone."""
        now = time.time()
        if level == topics.EVENT:
            event = parse(MarkedEvent, device, payload)
            facts = {name: getattr(event, name) for name in ("time_trusted", "event", "zones", "position", "test")}
            self._owe(Alert(device=device, time=event.when(now), **facts), event.event)
        else:
            notice = parse(Notice, device, payload)
            title = f"Notice from {device}"
            self._owe(Bulletin(device=device, time=notice.when(now), title=title, text=notice.text), notice.id)

    def _hear_state(self, device: str, level: str, payload: bytes) -> None:
        if not payload:  # a retained state was cleared
            if level == topics.AVAILABILITY:
                for key in self._monitor.forget(device):
                    self._store.note_fault(device, key, None)
        elif level == topics.AVAILABILITY:
            self._monitor.hear_availability(device, online=payload != topics.OFFLINE)
        elif level == topics.HEALTH:
            self._monitor.hear_health(device, parse(Health, device, payload))
        else:
            config = _ReportedConfig.model_validate(parse(Report, device, payload).config)
            self._monitor.hear_interval(device, config.interval_s)

    def _hear_gap(self, gap: Gap) -> None:
        if re.fullmatch(NAME_PATTERN, gap.device):
            text = f"{counted(gap.last - gap.first + 1, 'event message')} did not come, and could not be fetched."
            title = f"Alerts from {gap.device} may be missing"
            self._owe(Bulletin(device=gap.device, time=time.time(), title=title, text=text), new_id())

    def _file_changes(self) -> None:
        with self._store.transaction():
            for device, title, text in dict.fromkeys((c.device, c.title, c.text) for c in self._changes):
                self._owe(Bulletin(device=device, time=time.time(), title=title, text=text), new_id())
            for change in self._changes:
                self._store.note_fault(change.device, change.key, None if change.has_ended else change.text)
        self._changes = []

    def _file_daily_lines(self) -> None:
        for name, route in self._audience.routes.items():
            local = datetime.now(route.zone)
            if route.daily is not None and local.time() >= route.daily and self._last_daily.get(name) != local.date():
                title, text = self._monitor.summary(route.covers)
                line = Bulletin(device=RELAY, time=time.time(), title=title, text=text)
                self._owe(line, f"daily {name} {local.date()}", dict.fromkeys(self._audience.members[name], 0))
                self._last_daily[name] = local.date()

    def _check_routes(self) -> None:
        """A misspelt camera would lose its alerts without a word."""
        if self._alerts.connected and not self._has_checked_routes:
            self._has_checked_routes = True
            for name, route in self._audience.routes.items():
                for camera in route.unmatched(self._monitor.devices):
                    log.warning("routes.%s: no camera on the broker matches %r, so far", name, camera)

    def _prune(self) -> None:
        if self._uptime_s >= self._pruned_at_s + _PRUNE_EVERY_S:
            self._pruned_at_s = self._uptime_s
            if given_up := self._store.prune(time.time()):
                log.warning("gave up %s after %d days", counted(given_up, "notification"), OWED_DAYS)

    def _owe(self, news: News, key: str, earliest: Earliest | None = None) -> None:
        earliest = earliest or self._audience.earliest(news)
        self._store.owe(news, key, earliest, time.time())
        for destination in earliest:
            self._senders[destination].wake()
