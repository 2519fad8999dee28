"""A device's side of the fleet's topics: documents and models in, reports out."""

import contextlib
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

from farwatch.edge.config import card
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.remote import signed_model
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.errors import FarwatchError
from farwatch.edge.fleet.download import Downloader
from farwatch.edge.fleet.intake import Intake
from farwatch.edge.fleet.probation import Vitals, WatchStatus
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.software import SignedFile, Software, UpgradeProgress
from farwatch.edge.system.threads import Backoff, Worker

log = logging.getLogger(__name__)

_FAREWELL_PAUSES_S = (1, 60)
_MOST_FAREWELLS = 10  # the old broker may be gone for good
_MODELS_KEPT = 4  # beside the one in force, so that a rollback needs no file


class FleetClient:
    """The network thread only leaves the latest payloads here. All else happens on the control thread."""

    def __init__(self, intake: Intake) -> None:
        self._intake, self._chooser = intake, intake.chooser
        local = self._chooser.good.local
        self._desired = topics.topic(local.id, topics.DESIRED)
        self._keys = topics.topic(local.id, topics.KEYS)
        self._reported = topics.topic(local.id, topics.REPORTED)
        self._inbox: dict[str, bytes] = {}
        self._latest_desired, self._reading = b"", False
        self._link: EventLink | None = None
        self._report = b""
        self._reported_facts: object = None
        self._farewell: Worker | None = None
        self._of_software: tuple[Software | None, UpgradeProgress | None, dict[str, int]] = None, None, {}
        self._models = Downloader(local.id, "model", local.state_dir)
        self._fetching: dict[str, int] = {}

    def attach(self, link: EventLink) -> None:
        """Call this for each new link, before it starts."""
        self._link, self._report, self._reported_facts = link, b"", None
        for topic in (self._keys, self._desired):
            link.subscribe(topic, self._receive)
        self.report()

    @property
    def key_changes(self) -> tuple[str, ...]:
        return self._intake.file.ledger.key_changes

    def public_keys(self) -> tuple[str, ...]:
        return self._intake.public_keys

    @property
    def has_caught_up(self) -> bool:
        """Whether every document that waited on the broker has been acted on. One may bring a privacy zone."""
        if not self.public_keys():
            return True
        return bool(self._link and self._link.caught_up) and not (self._inbox or self._reading)

    def read_inbox(self, then: Callable[[], None]) -> None:
        """`then` acts on whatever the documents have changed."""
        if not self._inbox:
            return
        self._reading = True
        if (payload := self._inbox.pop(self._keys, None)) is not None:
            trusted = self.public_keys()
            self._intake.offer_keys(payload)
            if self.public_keys() != trusted:  # a config by the new key may have come first
                self._inbox.setdefault(self._desired, self._latest_desired)
        if (payload := self._inbox.pop(self._desired, None)) is not None:
            self._latest_desired = payload
            self._intake.offer(payload)
        then()
        self._reading = False

    def vitals(self, status: WatchStatus) -> Vitals:
        if (link := self._link) is None:
            return Vitals(status)
        fault = link.fault or next(iter(link.problems), None)
        return Vitals(status, link.was_accepted(self._reported, self._desired), link.hears, fault)

    def tell_of_software(
        self, software: Software | None, upgrade: UpgradeProgress | None, fetching: dict[str, int]
    ) -> None:
        self._of_software = software, upgrade, fetching
        self.report()

    def report(self) -> None:
        """Send the report, if it has changed."""
        facts = self._intake.facts, self._of_software, self._fetching
        if self._link and facts != self._reported_facts:
            self._reported_facts = facts
            software, upgrade, fetching = self._of_software
            more = {"software": software, "upgrade": upgrade, "fetching": self._fetching | fetching}
            report = self._intake.report().model_copy(update=more).model_dump_json().encode()
            if report != self._report:
                self._report = report
                self._link.retain(self._reported, report)

    def awaits_model(self) -> bool:
        """Fetch the second look that the config on trial names, and say whether it is still missing."""
        device, trial = self._chooser.good.device, self._chooser.trial
        model = signed_model(trial.signed.document.config) if trial else None
        is_missing = model is not None and not card.find_model(model[0], device.card, device.state_dir)
        wanted = [SignedFile(sha256=model[0], size=model[1])] if model and is_missing else []
        self._models.want(device.config.mqtt, wanted, trial.signed.digest if trial and wanted else "")
        was_fetching, self._fetching = self._fetching, self._models.fetching
        if was_fetching and not self._fetching:
            _drop_old_models(self._models.folder, device.config.events.model)
        if failure := self._models.failure:
            self._chooser.fail(failure)
        return is_missing

    def tell_the_broker_left_behind(self) -> None:
        """Its operator is waiting there, and would otherwise see only a device that went offline."""
        layer = self._intake.file.ledger.left_behind
        if self._farewell and not self._farewell.is_alive():
            self._farewell = None
            self._report, self._reported_facts = b"", None  # if both URLs name one broker, it must end with the latest
            self._intake.file.note(left_behind=None)
        elif self._farewell is None and layer is not None:
            with contextlib.suppress(FarwatchError):
                if settings := self._chooser.good.local.under(layer).config.mqtt:
                    self._farewell = Worker("farewell", lambda: self._say_farewell(settings))
                    self._farewell.start()

    def _receive(self, message: Received) -> None:
        self._inbox[message.topic] = message.payload

    def _say_farewell(self, settings: MqttSettings) -> None:
        pauses = Backoff(*_FAREWELL_PAUSES_S)
        for _ in range(_MOST_FAREWELLS):
            try:
                with Connection(settings, f"farwatch-{self._chooser.good.local.id}-moved") as link:
                    link.confirm(link.publish(self._reported, self._report, retain=True), self._reported)
                return
            except FarwatchError as error:
                log.warning("cannot tell the old broker of the move: %s", error)
                time.sleep(pauses.next())


def _drop_old_models(folder: Path, in_force: Path | None) -> None:
    with contextlib.suppress(OSError):
        others = sorted((path for path in folder.iterdir() if path != in_force), key=os.path.getctime)
        for path in others[:-_MODELS_KEPT]:
            path.unlink()
