"""The device's standing connection: availability, retained state, subscriptions, and alerts."""

import contextlib
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import BrokerError, Connection, Receipt, Received, Will
from farwatch.edge.delivery.link import Link
from farwatch.edge.delivery.size_limit import fitted
from farwatch.edge.protocol import topics

log = logging.getLogger(__name__)

_CATCH_UP_S = 10.0
_TWIN_SHOWN_S = 600.0


class EventLink(Link):
    """On each connection it announces itself, subscribes, and sends its retained state."""

    def __init__(self, settings: MqttSettings, device: str) -> None:
        self.device = device
        self._availability = topics.topic(device, topics.AVAILABILITY)
        self._health = topics.topic(device, topics.HEALTH)
        super().__init__("events", settings, f"farwatch-{device}", will=Will(self._availability, topics.OFFLINE))
        self.hears = False
        """Whether this connection has brought the device's own availability back to it."""
        self.chores: list[Callable[[Connection], object]] = []
        """Called at each `wake` while there is a connection. None may wait for the network."""
        self._handlers: dict[str, Callable[[Received], None]] = {}
        self._retained: dict[str, bytes] = {}
        self._refusals: dict[str, str] = {}
        self._receipts: dict[str, Receipt] = {}
        self._state_lock = threading.RLock()  # so that an older retained state is never sent after a newer one
        self._connected_at, self._heard_before, self._health_was_retained = math.inf, False, False
        self._known_healths: deque[int] = deque(maxlen=1024)
        self._twin_heard_at = deque([-math.inf] * 2, maxlen=2)

    @property
    def problems(self) -> list[str]:
        twin = f"another device uses the device.id {self.device!r}, and each cuts the other off: give each its own"
        has_twin = time.monotonic() < self._twin_heard_at[0] + _TWIN_SHOWN_S
        return [*super().problems, *[twin] * has_twin, *[*self._refusals.values()]]

    @property
    def caught_up(self) -> bool:
        """Whether this connection has brought all retained messages, or the ACL seems to let it read none."""
        return self.connected and (self.hears or time.monotonic() > self._connected_at + _CATCH_UP_S)

    def may_have_forgotten(self, within_s: float) -> bool:
        """Whether the broker has just come back with no retained state, and so with no subscriber's session."""
        return self._heard_before and not self._health_was_retained and time.monotonic() < self._connected_at + within_s

    def was_accepted(self, *names: str) -> bool:
        """Whether this connection's broker has accepted the latest retained state, or subscription, of each topic."""
        receipts = [self._receipts.get(name) for name in names]
        return self.connected and all(receipt and receipt.done() and not receipt.result() for receipt in receipts)

    def subscribe(self, topic: str, handler: Callable[[Received], None]) -> None:
        """Before `start`, name a topic without wildcards. The handler runs on the network thread."""
        self._handlers[topic] = handler

    def send(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Send if connected, and otherwise forget."""
        if connection := self.connection:
            connection.publish(topic, payload, retain=retain)

    def retain(self, topic: str, payload: bytes) -> None:
        """Set a state that the broker should always have."""
        with self._state_lock:
            self._retained[topic] = payload
            if connection := self.connection:
                if topic == self._health:
                    payload = fitted(topics.HEALTH, payload, connection.room_on(topic))
                    self._known_healths.append(hash(payload))
                self._watch(connection.publish(topic, payload, retain=True), topic)

    def announce(self) -> None:
        with self._state_lock:
            for topic, payload in self._retained.items():
                self.retain(topic, payload)

    def _greet(self, connection: Connection) -> None:
        log.info("connected to %s", connection.name)
        with self._state_lock:
            self._heard_before, self._health_was_retained = self._heard_before or self.hears, False
            self._receipts, self.hears, self._connected_at = {}, False, time.monotonic()
            self.connection, self.fault = connection, None
            self._watch(connection.publish(self._availability, topics.ONLINE, retain=True), self._availability)
            connection.subscribe(self._health, qos=0)  # for the retained one alone: an echo of each would cost data
            connection.unsubscribe(self._health)
            for topic in [*self._handlers, self._availability]:  # last, so that its echo follows all that is retained
                self._receipts[topic] = connection.subscribe(topic)
            self.announce()

    def _advance(self, connection: Connection) -> None:
        for chore in self.chores:
            chore(connection)

    def _leave(self, connection: Connection) -> None:
        with self._state_lock:
            self.connection = None
        with contextlib.suppress(BrokerError):
            connection.confirm(connection.publish(self._availability, topics.OFFLINE, retain=True), "offline", 0.5)
            connection.close()
        connection.abort()  # if the goodbye failed, the will says it

    def _watch(self, receipt: Receipt, topic: str) -> None:
        def note(answered: Receipt) -> None:
            if refusal := answered.result():
                self._refusals[topic] = f"the broker refused {topic}: {refusal}"
            else:
                self._refusals.pop(topic, None)

        self._receipts[topic] = receipt
        receipt.add_done_callback(note)

    def _hear(self, message: Received) -> None:
        if message.topic == self._availability:
            self._on_availability(message)
        elif message.topic == self._health:
            self._on_retained_health(message)
        elif handler := self._handlers.get(message.topic):
            handler(message)

    def _on_availability(self, message: Received) -> None:
        """A broker may publish the will of an earlier connection after this one has said that it is online."""
        with self._state_lock:
            self.hears = True
            if message.payload == topics.OFFLINE:
                self.send(self._availability, topics.ONLINE, retain=True)

    def _on_retained_health(self, message: Received) -> None:
        """One that this process did not send is from an earlier run or, if that keeps happening, from a twin."""
        with self._state_lock:
            self._health_was_retained = True
            self.wake()
            if not self._heard_before:
                self._known_healths.append(hash(message.payload))
            elif hash(message.payload) not in self._known_healths:
                self._twin_heard_at.append(time.monotonic())
