"""The device's standing connection: availability, retained state, subscriptions, and the events in the outbox."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import BrokerError, Connection, Receipt, Received, RefusedError, Will
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.sender import Sender
from farwatch.edge.delivery.store import Lane
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.system.backoff import Backoff

log = logging.getLogger(__name__)

_IDLE_S = 10.0
_DEAF_AFTER_S = 10.0
_HEAD_START_S = 0.02
_STEADY_S = 5.0  # a connection that lasted this long earns a quick retry


class EventLink:
    """Connects again for ever, and each time announces itself, subscribes, and sends its retained state."""

    def __init__(self, settings: MqttSettings, device: str, outbox: Outbox) -> None:
        self.device = device
        self._settings, self._outbox = settings, outbox
        self._availability = topics.topic(device, topics.AVAILABILITY)
        self._handlers: dict[str, Callable[[Received], None]] = {self._availability: self._on_availability}
        self._retained: dict[str, bytes] = {}
        self._refusals: dict[str, str] = {}
        self.fault: str | None = None
        """Why there is no connection."""
        self.hears = False
        """Whether this connection has brought the device's own availability back to it."""
        self._receipts: dict[str, Receipt] = {}
        self._connection: Connection | None = None
        self._connected_at = 0.0
        self._senders: list[Sender] = []
        self._state_lock = threading.RLock()  # so that an older retained state is never sent after a newer one
        self._work, self._retry, self._stopping = threading.Event(), threading.Event(), threading.Event()
        self._looked = threading.Event()
        self._thread = threading.Thread(target=self._run, name="events", daemon=True)

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @property
    def caught_up(self) -> bool:
        """Whether the retained messages of every subscription have come, or an ACL seems to deny reading."""
        return self.connected and (self.hears or time.monotonic() > self._connected_at + _DEAF_AFTER_S)

    @property
    def problems(self) -> list[str]:
        found = [*(sender.problem for sender in self._senders), *list(self._refusals.values())]
        return [problem for problem in found if problem]

    def was_accepted(self, *names: str) -> bool:
        """Whether this connection's broker has accepted the latest retained state, or subscription, of each topic."""
        receipts = [self._receipts.get(name) for name in names]
        return self.connected and all(receipt and receipt.done() and not receipt.result() for receipt in receipts)

    def subscribe(self, topic: str, handler: Callable[[Received], None]) -> None:
        """Before `start`, name a topic without wildcards. The handler runs on the network thread."""
        self._handlers[topic] = handler

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """The outbox has something new. Give it a moment to leave, before the write of a picture locks the outbox."""
        self._looked.clear()
        self._work.set()
        if self.connected:
            self._looked.wait(_HEAD_START_S)

    def retry_now(self) -> None:
        """Cut any pause short, because someone may have mended its cause."""
        for sender in self._senders:
            sender.resume_at = 0
        self._retry.set()
        self._work.set()

    def send(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Send if connected, and otherwise forget."""
        if connection := self._connection:
            connection.publish(topic, payload, retain=retain)

    def retain(self, topic: str, payload: bytes) -> None:
        """Set a state that the broker should always have."""
        with self._state_lock:
            self._retained[topic] = payload
            if connection := self._connection:
                self._watch(connection.publish(topic, payload, retain=True), topic)

    def announce(self) -> None:
        with self._state_lock:
            for topic, payload in self._retained.items():
                self.retain(topic, payload)

    def close(self) -> None:
        """Go offline. This takes 2 s at most."""
        self._stopping.set()
        self.retry_now()
        self._thread.join(2 if self.connected else 0.2)

    def _run(self) -> None:
        # A TLS handshake costs kilobytes, so a broker that says no is asked less often than one that is away.
        when_away, when_refused = Backoff(0.1, 30), Backoff(0.5, 600)
        while not self._stopping.is_set():
            pauses, began = when_away, time.monotonic()
            try:
                self._serve(self._connect())
                self.fault = "the broker's connection was lost"
                if time.monotonic() > began + _STEADY_S:
                    when_away.reset()
                    when_refused.reset()
            except FarwatchError as error:
                self.fault = str(error)
                pauses = when_refused if isinstance(error, RefusedError) else when_away
            except Exception:  # were this thread to end, alerts would stop in silence
                log.exception("delivery failed, and starts again")
            self._retry.wait(pauses.next())
            self._retry.clear()

    def _connect(self) -> Connection:
        will = Will(self._availability, topics.OFFLINE)
        client_id = f"farwatch-{self.device}"
        return Connection(self._settings, client_id, will=will, on_message=self._dispatch, on_lost=self._work.set)

    def _serve(self, connection: Connection) -> None:
        lanes = (Lane.EVENTS, Lane.NOTICES)
        self._senders = [Sender(self._outbox, lane, connection, self.device, self._work.set) for lane in lanes]
        try:
            if not self._stopping.is_set():
                self._greet(connection)
            while not (connection.lost.is_set() or self._stopping.is_set()):
                self._work.clear()
                for sender in self._senders:
                    sender.advance()
                self._looked.set()
                self._work.wait(1 if self.problems or self._outbox.problems else _IDLE_S)
        finally:
            with self._state_lock:
                self._connection, self._senders = None, []
            self._leave(connection)

    def _greet(self, connection: Connection) -> None:
        log.info("connected to %s", connection.name)
        with self._state_lock:
            self._receipts, self.hears, self._connected_at = {}, False, time.monotonic()
            self._connection, self.fault = connection, None
            self._watch(connection.publish(self._availability, topics.ONLINE, retain=True), self._availability)
            for topic in reversed(self._handlers):  # availability is last, so its echo follows all that is retained
                self._receipts[topic] = connection.subscribe(topic)
            self.announce()

    def _leave(self, connection: Connection) -> None:
        with contextlib.suppress(BrokerError):
            connection.confirm(connection.publish(self._availability, topics.OFFLINE, retain=True), "offline", 1)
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

    def _dispatch(self, message: Received) -> None:
        if handler := self._handlers.get(message.topic):
            handler(message)

    def _on_availability(self, message: Received) -> None:
        """A broker may publish the will of an earlier connection after this one has said that it is online."""
        with self._state_lock:
            self.hears = True
            if message.payload == topics.OFFLINE:
                self.send(self._availability, topics.ONLINE, retain=True)
