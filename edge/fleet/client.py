"""Joins a chooser to the broker: documents in, reports out."""

import contextlib
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.errors import FarwatchError
from farwatch.edge.fleet.chooser import ConfigChooser
from farwatch.edge.fleet.download import Downloader
from farwatch.edge.fleet.probation import Seeing, Vitals
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.software import Progress, Software
from farwatch.edge.system.threads import Backoff, Worker

log = logging.getLogger(__name__)

_FAREWELL_PAUSES_S = (1, 60)
_MODELS_KEPT = 4  # beside the one in force, so that a rollback needs no file
_MOST_FAREWELLS = 10  # the old broker may be gone for good


class FleetClient:
    """The network thread only leaves the latest payloads here. All else happens on its owner's thread."""

    def __init__(self, chooser: ConfigChooser) -> None:
        self._chooser, device = chooser, chooser.settled.local.id
        self._desired, self._keys, self._reported = (
            topics.topic(device, level) for level in (topics.DESIRED, topics.KEYS, topics.REPORTED)
        )
        self._inbox: dict[str, bytes] = {}
        self._latest_desired, self._reading = b"", False
        self._link: EventLink | None = None
        self._report, self._news_reported = b"", -1
        self._farewell: Worker | None = None
        self._of_software: tuple[Software | None, Progress | None, dict[str, int]] = None, None, {}
        self._models = Downloader(device, "model", chooser.settled.local.state_dir)
        self._fetching: dict[str, int] = {}
        self.holds_configs = False
        """Set while a new version is on probation, so that neither is blamed for the other."""

    def attach(self, link: EventLink) -> None:
        """Call this for each new link, before it starts."""
        self._link, self._report, self._news_reported = link, b"", -1
        for topic in (self._keys, self._desired):
            link.subscribe(topic, self._receive)
        self.report()

    @property
    def key_changes(self) -> tuple[str, ...]:
        return self._chooser.key_changes

    def public_keys(self) -> tuple[str, ...]:
        return self._chooser.public_keys

    @property
    def has_caught_up(self) -> bool:
        """Whether every document that waited on the broker has been acted on. One may bring a privacy zone."""
        if not self._chooser.public_keys:
            return True
        return bool(self._link and self._link.caught_up) and not (self._inbox or self._reading)

    def read_inbox(self, then: Callable[[], None]) -> None:
        """`then` acts on whatever the documents have changed."""
        chooser, self._reading = self._chooser, True
        if (payload := self._inbox.pop(self._keys, None)) is not None:
            trusted = chooser.public_keys
            chooser.offer_keys(payload)
            if chooser.public_keys != trusted:  # a config by the new key may have come first
                self._inbox.setdefault(self._desired, self._latest_desired)
        if (payload := self._inbox.pop(self._desired, None)) is not None:
            self._latest_desired = payload
            chooser.offer(payload)
        then()
        self._reading = False

    def tend(self, seeing: Seeing) -> None:
        chooser = self._chooser
        if not self._awaits_model() and chooser.has_trial and not self.holds_configs:
            chooser.tick(self.vitals(seeing))
        self.report()
        self._tell_the_broker_left_behind()

    def tell_of_software(self, software: Software | None, upgrade: Progress | None, fetching: dict[str, int]) -> None:
        if (fields := (software, upgrade, fetching)) != self._of_software:
            self._of_software, self._news_reported = fields, -1
            self.report()

    def report(self) -> None:
        if self._link and self._news_reported != self._chooser.news:
            self._news_reported, (software, upgrade, fetching) = self._chooser.news, self._of_software
            more = {"software": software, "upgrade": upgrade, "fetching": self._fetching | fetching}
            report = self._chooser.report().model_copy(update=more).model_dump_json().encode()
            if report != self._report:
                self._report = report
                self._link.retain(self._reported, report)

    def _awaits_model(self) -> bool:
        settled, missing = self._chooser.settled, self._chooser.missing_model
        self._models.want(settled.camera.config.mqtt, missing[:1] if missing else (), missing[1] if missing else "")
        if (fetching := self._models.fetching) != self._fetching:
            self._fetching, self._news_reported = fetching, -1
            if not fetching:
                _drop_old_models(self._models.folder, settled.camera.config.events.model)
        if failure := self._models.failure:
            self._chooser.fail(failure)
        return missing is not None

    def _receive(self, message: Received) -> None:
        self._inbox[message.topic] = message.payload

    def vitals(self, seeing: Seeing) -> Vitals:
        if (link := self._link) is None:
            return Vitals(seeing)
        fault = link.fault or next(iter(link.problems), None)
        return Vitals(seeing, link.was_accepted(self._reported, self._desired), link.hears, fault)

    def _tell_the_broker_left_behind(self) -> None:
        """Its operator is waiting there, and would otherwise see only a device that went offline."""
        if self._farewell is None and (settings := self._chooser.broker_left_behind):
            self._farewell = Worker("farewell", lambda: self._say_farewell(settings))
            self._farewell.start()
        elif self._farewell and not self._farewell.is_alive():
            self._farewell, self._report = None, b""  # if both URLs name one broker, it must end with the latest
            self._chooser.forget_broker_left_behind()

    def _say_farewell(self, settings: MqttSettings) -> None:
        pauses = Backoff(*_FAREWELL_PAUSES_S)
        for _ in range(_MOST_FAREWELLS):
            try:
                with Connection(settings, f"farwatch-{self._chooser.settled.local.id}-moved") as link:
                    link.confirm(link.publish(self._reported, self._report, retain=True), self._reported)
                return
            except FarwatchError as error:
                log.warning("cannot tell the old broker of the move: %s", error)
                time.sleep(pauses.next())


def _drop_old_models(folder: Path, in_force: Path | None) -> None:
    with contextlib.suppress(OSError):
        for path in sorted((path for path in folder.iterdir() if path != in_force), key=os.path.getctime)[
            :-_MODELS_KEPT
        ]:
            path.unlink()
