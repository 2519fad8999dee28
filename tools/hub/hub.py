"""Files what comes from the broker, and passes each event through labelling and incidents to the relay."""

import contextlib
import gc
import logging
import math
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.login import public_url
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import MarkedEvent, Notice
from farwatch.edge.system import state
from farwatch.edge.system.threads import Worker
from farwatch.edge.system.watchdog import Watchdog
from farwatch.tools.hub import cameras
from farwatch.tools.hub.alert import Alert
from farwatch.tools.hub.carry_over import carry_over_console
from farwatch.tools.hub.database import FILE_NAME, Database, DatabaseError
from farwatch.tools.hub.history import DEFAULT_QUOTA_MB, History
from farwatch.tools.hub.incidents import HUB_ROUTE, Incidents, forget_old
from farwatch.tools.hub.labelling import LABEL_WAIT_S, LabelQueue
from farwatch.tools.hub.masking import Masker
from farwatch.tools.hub.records import FiledEvent
from farwatch.tools.identify.labeller import Labeller
from farwatch.tools.identify.labels import Label
from farwatch.tools.mqtt.parsing import parse
from farwatch.tools.subscriber.alerts import AlertSubscriber
from farwatch.tools.subscriber.progress import Gap
from farwatch.tools.subscriber.subscription import SESSION_S, Subscription

log = logging.getLogger(__name__)

JPEG_START = b"\xff\xd8"
MAX_PICTURE_BYTES = 2 << 20
SETTLED_S = 5.0
"""So long after a connection is made, the broker has sent what it retains, and any backlog has begun."""

_TURN_S, _SHORTEST_TURN_S = 1.0, 0.05
_FORGET_EVERY_S = 3600.0
_CATCHING_UP_S = 60.0
_TOPIC = re.compile(rf"{topics.ROOT}/({NAME_PATTERN})/(.+)")
_PICTURE_LEVELS = re.compile(rf"({topics.SNAPSHOT}|{topics.CROP})/([^/]{{1,128}})/([0-9]{{1,15}})")
_CLIP_LEVELS = re.compile(rf"{topics.CLIP}/([^/]{{1,128}})")
_PICTURE_FILTERS = {topics.topic("+", level, "#"): 1 for level in (topics.SNAPSHOT, topics.CROP, topics.CLIP)}


class Teller(Protocol):
    """The half that tells people and machines. What it owes is written in the transaction that files the cause."""

    @property
    def faults(self) -> list[str]: ...

    def hear_event(self, event: FiledEvent, alerts: Sequence[Alert], now: float) -> None:
        """`alerts` are those of the hub's own incidents."""

    def hear_notice(self, notice: Notice, now: float) -> None: ...

    def hear_gap(self, gap: Gap, now: float) -> None: ...

    def hear_state(self, device: str, level: str, camera: cameras.CameraState) -> None: ...

    def end_quiet(self, alerts: Sequence[Alert], now: float) -> None: ...

    def tend(self, elapsed_s: float) -> None: ...


class Hub:
    """Open it, add its halves, and then use `listening`."""

    def __init__(
        self,
        settings: MqttSettings,
        folder: Path,
        *,
        quota_mb: float = DEFAULT_QUOTA_MB,
        load_labeller: Callable[[], Labeller] | None = None,
    ) -> None:
        if other := state.holder(folder):
            raise FarwatchError(f"process {other} is using {folder}: stop it, or give another --state-dir")
        state.claim(folder)
        self.settings, self.folder = settings, folder
        self.database = Database(folder / FILE_NAME)
        carry_over_console(self.database, folder)
        self.history, self.cameras = History(self.database, quota_mb), cameras.Cameras(self.database)
        self.masker = Masker(self.database, self.history, self.cameras, lambda: self._is_settled)
        self._is_settled = False
        self.teller: Teller | None = None
        self.on_reply: Callable[[Received], None] = lambda _: None
        """Is handed the cameras' replies to the console."""
        self._incidents = Incidents(self.database, HUB_ROUTE)
        self._labels = LabelQueue(self.database, load_labeller, self._take_label)
        self._links: list[Subscription] = []
        self._retired_links: list[Subscription] = []
        self._skipped: dict[str, Any] = {"count": 0, "latest": None}
        self._disk_fault: str | None = None
        self._stopping = threading.Event()

    def __enter__(self) -> "Hub":
        return self

    def __exit__(self, *_: object) -> None:
        self.cameras.close()
        self.database.close()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self._subscribe()
        timer = Worker("timer", self._keep_time, restart=True)
        timer.start()
        self._labels.start()
        self.masker.start()
        for link in (*self._links, *self._retired_links):
            link.start()
        try:
            yield
        finally:
            self._stopping.set()
            timer.join()
            for link in (*self._links, *self._retired_links):
                link.close()
            self._labels.close()
            self.masker.close()

    def run(self, announce: Callable[[], object] = lambda: None) -> None:
        """Listen until Ctrl-C or SIGTERM. Either ends it cleanly from the moment that it says anything."""
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        with self.listening():
            announce()
            self._tend_until(stopping)

    def _tend_until(self, stopping: threading.Event) -> None:
        """The main thread tends the relay, and tells systemd how it goes."""
        watchdog = Watchdog()
        gc.freeze()  # or each full collection walks all that was imported, while a page waits
        watchdog.ready()
        tended_at, logged = time.monotonic(), None
        while not stopping.wait(_TURN_S):
            before, tended_at = tended_at, time.monotonic()
            if self.teller:
                self.teller.tend(tended_at - before)
            fault = self.fault
            if fault not in (None, "connecting", logged):
                log.warning("%s", fault)
            logged = fault
            faults = [fault, *(self.teller.faults if self.teller else ())]
            watchdog.show("; ".join(filter(None, faults)) or "listening")
            watchdog.feed()
        watchdog.stopping()

    @property
    def broker_fault(self) -> str | None:
        """Why no event can come."""
        if not self._links:
            return "connecting"
        return None if self._links[0].connected else self._links[0].fault or "connecting"

    @property
    def fault(self) -> str | None:
        return self.broker_fault or self._links[1].fault or self._disk_fault

    def status(self) -> dict[str, Any]:
        changes = {"cameras": self.cameras.changes, "history": self.history.changes}
        broker = public_url(self.settings.url)
        return {"broker": broker, "fault": self.fault, "skipped": self._skipped, "changes": changes}

    def check_link(self) -> Connection:
        if not self._links or (connection := self._links[0].connection) is None:
            raise FarwatchError("there is no connection to the broker")
        return connection

    def _subscribe(self) -> None:
        alerts_id, pictures_id = self.database.run("SELECT alerts, pictures FROM sessions WHERE NOT is_retired")[0]
        alerts = AlertSubscriber(self.settings, alerts_id, self._hear, self._hear_gap, state=self.database)
        alerts.on_reply = lambda reply: self.on_reply(reply)
        # A broker limits each session's queue. In one of their own, pictures cannot crowd alerts out.
        others = _PICTURE_FILTERS | {topics.topic("+", topics.REPORTED): 0}
        self._links = [alerts, Subscription(self.settings, pictures_id, others, self._hear, session_s=SESSION_S)]

        only_file = partial(self._hear, is_news=False)
        for alerts_id, pictures_id in self.database.run("SELECT alerts, pictures FROM sessions WHERE is_retired"):
            for client_id, filters in (
                (alerts_id, {topics.topic("+", topics.EVENT): 1}),
                (pictures_id, _PICTURE_FILTERS),
            ):
                self._retired_links.append(Subscription(self.settings, client_id, filters, only_file, session_s=600))

    def _keep_time(self) -> None:
        """Ends the waits for labels, and the incidents that have gone quiet."""
        connected_at, forgot_at, wait_s = time.monotonic(), -math.inf, _TURN_S
        while not self._stopping.wait(wait_s):
            now, ticks, wait_s = time.time(), time.monotonic(), _TURN_S
            if self.broker_fault:  # what comes after an outage may prolong an incident
                connected_at = ticks
            self._is_settled = ticks >= connected_at + SETTLED_S
            try:
                with self.database.transaction():
                    for event in self.history.release(now, LABEL_WAIT_S):
                        self._judge(event, now)
                    if self._is_settled:
                        self._end_quiet(now)
                    if ticks >= forgot_at + _FORGET_EVERY_S:
                        forgot_at = ticks
                        forget_old(self.database, now)
                    if held_since := self.history.held_since():
                        wait_s = min(max(held_since + LABEL_WAIT_S - now, _SHORTEST_TURN_S), _TURN_S)
                if self._retired_links and ticks >= connected_at + _CATCHING_UP_S:
                    self._give_up_retired_sessions()
                self._disk_fault = None
            except DatabaseError as error:
                self._disk_fault = str(error)

    def _end_quiet(self, now: float) -> None:
        alerts = self._incidents.end_quiet(now)
        if self.teller:
            self.teller.end_quiet(alerts, now)

    def _give_up_retired_sessions(self) -> None:
        self.database.run("DELETE FROM sessions WHERE is_retired")
        while self._retired_links:
            self._retired_links.pop().close()

    def _hear(self, message: Received, *, is_news: bool = True) -> None:
        try:
            with self.database.transaction():
                self._file(message, time.time(), is_news=is_news)
        except ValueError as error:
            skipped = f"{message.topic[:200]}: {_cause(error)}"
            self._skipped.update(count=self._skipped["count"] + 1, latest=skipped)
            log.warning("skipped a message on %r", skipped)

    def _file(self, message: Received, now: float, *, is_news: bool) -> None:
        if not (named := _TOPIC.fullmatch(message.topic)):
            raise ValueError("that is not a device's id")
        (device, level), payload = named.groups(), message.payload
        teller = self.teller if is_news else None
        if level in cameras.LEVELS:
            self.cameras.hear(device, level, payload, now, retained=message.retained)
            if level == topics.REPORTED:
                self.masker.check(device)
            if teller:
                teller.hear_state(device, level, self.cameras[device])
        elif level == topics.EVENT:
            self._file_event(parse(MarkedEvent, device, payload), now, is_news=is_news)
        elif level == topics.NOTICE:
            notice = parse(Notice, device, payload)
            self.history.add_notice(notice, now)
            if teller:
                teller.hear_notice(notice, now)
        elif not level.startswith(topics.REPLY):
            self._file_picture(device, level, payload, is_news=is_news)
            self.masker.check(device)

    def _file_event(self, message: MarkedEvent, now: float, *, is_news: bool) -> None:
        event = self.history.add_event(message, now, hold=is_news and self._labels.is_ready and not message.test)
        self._labels.wake()
        if event and is_news:
            self._judge(event, now)

    def _file_picture(self, device: str, level: str, content: bytes, *, is_news: bool) -> None:
        if len(content) > MAX_PICTURE_BYTES:
            raise ValueError(f"it is over {MAX_PICTURE_BYTES:,} bytes")
        if (picture := _PICTURE_LEVELS.fullmatch(level)) and content.startswith(JPEG_START):
            kind, event, frame = picture.groups()
            number = self.history.add_picture(device, event, kind, int(frame), content)
            if number and is_news:
                self._labels.add(number)
        elif (clip := _CLIP_LEVELS.fullmatch(level)) and content[4:8] == b"ftyp":
            self.history.add_picture(device, clip[1], topics.CLIP, 0, content)
        else:
            raise ValueError("it is not an event's JPEG or MP4")

    def _hear_gap(self, gap: Gap) -> None:
        if re.fullmatch(NAME_PATTERN, gap.device):
            self.history.add_gap(gap, time.time())
            if self.teller:
                self.teller.hear_gap(gap, time.time())

    def _take_label(self, device: str, event: str, label: Label) -> None:
        if changed := self.history.set_label(device, event, label):
            self._judge(changed, time.time())

    def _judge(self, event: FiledEvent, now: float) -> None:
        alerts = self._incidents.add(event, now) if event.is_certain else []
        for alert in alerts:
            if alert.type != "end":
                self.history.set_incident(event.device, event.id, alert.incident)
        if self.teller:
            self.teller.hear_event(event, alerts, now)


def _cause(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"its “{'.'.join(map(str, fault['loc']))}” is {'missing' if fault['type'] == 'missing' else 'not valid'}"
    return "it is not JSON" if " at line " in str(error) else str(error)
