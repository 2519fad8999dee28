"""Joins a keeper to the broker: documents in, reports out."""

import logging
import threading
import time

from farwatch.edge.backoff import Backoff
from farwatch.edge.config.sections import MqttSettings
from farwatch.edge.delivery import topics
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.delivery.courier import Courier
from farwatch.edge.errors import FarwatchError
from farwatch.edge.fleet.keeper import Keeper
from farwatch.edge.fleet.probation import Vitals

log = logging.getLogger(__name__)

_FAREWELL_PAUSES_S = (1, 60)
_MOST_FAREWELLS = 10  # the old broker may be gone for good


class Agent:
    """The network thread only leaves the latest payloads here. All else happens in `tend`."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper, device = keeper, keeper.settled.local.id
        self._desired, self._keys, self._reported = (
            topics.topic(device, level) for level in (topics.DESIRED, topics.KEYS, topics.REPORTED)
        )
        self._inbox: dict[str, bytes] = {}
        self._latest_desired = b""
        self._courier: Courier | None = None
        self._report, self._news_reported = b"", -1
        self._farewell: threading.Thread | None = None

    def attach(self, courier: Courier) -> None:
        """Call this for each new courier, before it starts."""
        self._courier, self._report, self._news_reported = courier, b"", -1
        for topic in (self._keys, self._desired):
            courier.subscribe(topic, self._receive)
        self.report()

    def tend(self, frames: int, camera_fault: str | None) -> None:
        keeper = self._keeper
        if (payload := self._inbox.pop(self._keys, None)) is not None:
            trusted = keeper.public_keys
            keeper.offer_keys(payload)
            if keeper.public_keys != trusted:  # a config by the new key may have come first
                self._inbox.setdefault(self._desired, self._latest_desired)
        if (payload := self._inbox.pop(self._desired, None)) is not None:
            self._latest_desired = payload
            keeper.offer(payload)
        if keeper.has_trial:
            keeper.tick(self._vitals(frames, camera_fault))
        self.report()
        self._tell_the_broker_left_behind()

    def report(self) -> None:
        if self._courier and self._news_reported != self._keeper.news:
            self._news_reported, report = self._keeper.news, self._keeper.report().model_dump_json().encode()
            if report != self._report:
                self._report = report
                self._courier.retain(self._reported, report)

    def _receive(self, message: Received) -> None:
        self._inbox[message.topic] = message.payload

    def _vitals(self, frames: int, camera_fault: str | None) -> Vitals:
        if (courier := self._courier) is None:
            return Vitals(frames, camera_fault)
        fault = courier.fault or next(iter(courier.problems), None)
        return Vitals(frames, camera_fault, courier.was_accepted(self._reported, self._desired), courier.hears, fault)

    def _tell_the_broker_left_behind(self) -> None:
        """Its operator is waiting there, and would otherwise see only a device that went offline."""
        if self._farewell is None and (settings := self._keeper.broker_left_behind):
            self._farewell = threading.Thread(target=self._say_farewell, args=(settings,), daemon=True)
            self._farewell.start()
        elif self._farewell and not self._farewell.is_alive():
            self._farewell, self._report = None, b""  # if both URLs name one broker, it must end with the latest
            self._keeper.forget_broker_left_behind()

    def _say_farewell(self, settings: MqttSettings) -> None:
        pauses = Backoff(*_FAREWELL_PAUSES_S)
        for _ in range(_MOST_FAREWELLS):
            try:
                with Connection(settings, f"farwatch-{self._keeper.settled.local.id}-moved") as link:
                    link.confirm(link.publish(self._reported, self._report, retain=True), self._reported)
                return
            except FarwatchError as error:
                log.warning("cannot tell the old broker of the move: %s", error)
                time.sleep(pauses.next())
