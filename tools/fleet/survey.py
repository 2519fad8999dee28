"""What the broker holds for each device. None of it is trusted: a document counts only by its signature."""

import contextlib
import threading
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import BrokerError, Connection, Received
from farwatch.edge.errors import InputError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.documents import (
    AnyDocument,
    ConfigDocument,
    KeysDocument,
    Signed,
    unseal,
)
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.payload import new_id
from farwatch.edge.protocol.report import Report
from farwatch.edge.protocol.software import UpgradeDocument, UpgradeProgress
from farwatch.tools.mqtt.parsing import parse_or_none

_LEVELS = {"config": topics.DESIRED, "keys": topics.KEYS, "upgrade": topics.UPGRADE}
_BATCH = 40  # devices; mosquitto drops what does not fit a queue of 1,000 messages
_WINDOW = 10  # documents in flight, so that a long round trip does not set the pace
_QUIET_S = 0.1  # for brokers that send retained messages some time after they acknowledge a subscription
_MOST_QUIET_WAITS = 10


@dataclass(frozen=True, slots=True)
class DeviceView:
    """A device as the broker shows it. A payload that cannot be read counts as none."""

    id: str
    availability: str | None = None
    health: Health | None = None
    report: Report | None = None
    confirmed: Signed[ConfigDocument] | None = None
    """The last config that passed probation, from the report."""
    desired: Signed[ConfigDocument] | None = None
    desired_is_junk: bool = False
    keys: Signed[KeysDocument] | None = None
    upgrade: Signed[UpgradeDocument] | None = None

    @property
    def online(self) -> bool:
        return self.availability == "online"

    @property
    def state(self) -> str | None:
        return self.health.state if self.health else None

    @property
    def version(self) -> str | None:
        return (self.health and self.health.version) or (self.report and self.report.version) or None

    @property
    def documents(self) -> list[Signed[ConfigDocument]]:
        """Newest first. Of two with one revision, the device's choice comes first."""
        desired = self.desired if self.desired and self.would_trust(self.desired.key) else None
        return sorted(filter(None, (self.confirmed, desired)), key=lambda signed: -signed.document.revision)

    @property
    def pending_keys(self) -> Signed[KeysDocument] | None:
        """A list of keys that the device will take when it returns."""
        report, keys = self.report, self.keys
        if keys and report and (keys.document.revision <= report.keys_revision or keys.key not in report.public_keys):
            return None
        return None if keys and report and report.keys_refused and report.keys_refused.digest == keys.digest else keys

    @property
    def progress(self) -> UpgradeProgress | None:
        """Of the upgrade that the broker holds, once the device has seen that."""
        progress = self.report.upgrade if self.report else None
        return progress if progress and self.upgrade and progress.digest == self.upgrade.digest else None

    def would_trust(self, key: str) -> bool:
        """A device that has never reported is given the benefit of the doubt."""
        if self.report is None:
            return True
        return key in (self.pending_keys.document.public_keys if self.pending_keys else self.report.public_keys)

    @property
    def highest_revision(self) -> int:
        return self.report.highest_revision if self.report else 0

    @property
    def keys_revision(self) -> int:
        """The installer's may be higher than the daemon's, if that has lost its state."""
        report = self.report
        return max(report.keys_revision, report.software.keys_revision if report.software else 0) if report else 0

    def after(self, level: str, payload: bytes) -> "DeviceView":
        """The view once a message has come. `level` is its topic under the device's own, as in "config/reported"."""
        match level:
            case topics.AVAILABILITY:
                known = payload in (topics.ONLINE, topics.OFFLINE)
                return replace(self, availability=payload.decode() if known else None)
            case topics.HEALTH:
                return replace(self, health=parse_or_none(Health, self.id, payload))
            case topics.REPORTED:
                report = parse_or_none(Report, self.id, payload)
                document = (report and report.document) or ""
                return replace(self, report=report, confirmed=self._unsealed(document.encode(), ConfigDocument))
            case topics.DESIRED:
                desired = self._unsealed(payload, ConfigDocument)
                return replace(self, desired=desired, desired_is_junk=bool(payload) and desired is None)
            case topics.KEYS:
                return replace(self, keys=self._unsealed(payload, KeysDocument))
            case topics.UPGRADE:
                return replace(self, upgrade=self._unsealed(payload, UpgradeDocument))
        return self

    def _unsealed(self, payload: bytes, kind: type[AnyDocument]) -> Signed[AnyDocument] | None:
        with contextlib.suppress(InputError):
            return unseal(payload, kind, self.id)
        return None


class Survey:
    """An operator's connection, with a view of each device that stays current. Raises `BrokerError`."""

    def __init__(self, settings: MqttSettings, devices: Collection[str]) -> None:
        self.settings = settings
        self.views = {name: DeviceView(name) for name in devices}
        self._changed = threading.Event()
        client_id = f"fw-{new_id()[:20]}"
        self._connection = Connection(settings, client_id, on_message=self._note)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._connection.close)
            self._read_retained(list(devices))
            on_failure.pop_all()

    def send(self, documents: Collection[Signed[Any]]) -> None:
        """Return when the broker has retained each document."""
        receipts = {}
        for signed in documents:
            topic = topics.topic(signed.document.device, _LEVELS[signed.document.kind])
            receipts[topic] = self._connection.publish(topic, signed.text.encode(), retain=True)
            if len(receipts) >= min(_WINDOW, self._connection.max_in_flight):
                self._connection.confirm(receipts.pop(oldest := next(iter(receipts))), oldest)
        for topic, receipt in receipts.items():
            self._connection.confirm(receipt, topic)

    def check_link(self) -> None:
        if self._connection.lost.is_set():
            raise BrokerError(f"lost the connection to {self._connection.name}; it is safe to run this again")

    def settle(self) -> None:
        """Wait for what the broker has yet to send."""
        # At QoS 0 nothing waits for a window, so all of it is ahead of one more acknowledgement.
        link, topic = self._connection, topics.topic(next(iter(self.views)), topics.AVAILABILITY)
        link.confirm(link.subscribe(topic, qos=0), "a subscription")
        for _ in range(_MOST_QUIET_WAITS):
            self._changed.clear()
            if not self._changed.wait(_QUIET_S):
                break
        self.check_link()

    def __enter__(self) -> "Survey":
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def _read_retained(self, devices: list[str]) -> None:
        levels = (topics.AVAILABILITY, topics.HEALTH, topics.REPORTED, *_LEVELS.values())
        link = self._connection
        for first in range(0, len(devices), _BATCH):
            names = [topics.topic(device, level) for device in devices[first : first + _BATCH] for level in levels]
            link.confirm(link.subscribe(*names, qos=0), f"a subscription to the topics of {devices[first]} and on")
        self.settle()

    def _note(self, message: Received) -> None:
        _, device, level = message.topic.split("/", 2)
        self.views[device] = self.views[device].after(level, message.payload)
        self._changed.set()
