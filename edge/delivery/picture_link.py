"""Pictures travel on a connection of their own, so that no event waits behind one on a slow link."""

import threading
import time
from collections.abc import Callable

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import TOO_LARGE, BrokerError, Connection, RefusedError
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.store import Lane, Queued
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.system.backoff import Backoff

_LINGER_S = 30.0  # then the connection closes, and costs an idle device nothing
_SEND_TIMEOUT_S = 300.0
_MOST_ATTEMPTS = 5  # a broker may answer a picture that it finds too large by hanging up


class PictureLink:
    def __init__(self, settings: MqttSettings, device: str, outbox: Outbox, way_is_clear: Callable[[], bool]) -> None:
        self.problem: str | None = None
        self._settings, self._device, self._outbox, self._way_is_clear = settings, device, outbox, way_is_clear
        self._connection: Connection | None = None
        self._attempts = 0
        self._work, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="pictures", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._work.set()

    def close(self) -> None:
        self._stopping.set()
        self._work.set()
        self._thread.join(0.3)

    def _run(self) -> None:
        pauses, last_sent = Backoff(0.2, 600), time.monotonic()
        while not self._stopping.is_set():
            self._work.clear()
            if self._way_is_clear() and (waiting := self._outbox.head(Lane.PICTURES, 1)):
                try:
                    self._send(waiting[0])
                    self.problem, last_sent = None, time.monotonic()
                    pauses.reset()
                except FarwatchError as error:
                    self.problem = str(error)
                    self._hang_up()
                    self._stopping.wait(pauses.next())
                continue
            if time.monotonic() > last_sent + _LINGER_S:
                self._hang_up()
            self._work.wait(0.5)
        self._hang_up()

    def _send(self, queued: Queued) -> None:
        if self._connection is None or self._connection.lost.is_set():
            self._connection = Connection(self._settings, f"farwatch-{self._device}-pictures")
        _, name, jpeg = queued.letter
        receipt = self._connection.publish(topics.topic(self._device, name), jpeg, retain=name == topics.LAST_SNAPSHOT)
        try:
            self._connection.confirm(receipt, "a picture", _SEND_TIMEOUT_S)
        except RefusedError:
            if receipt.result() != TOO_LARGE:
                raise
            self._outbox.give_up(queued)
        except BrokerError:
            self._attempts += 1
            if self._attempts < _MOST_ATTEMPTS:
                raise
            self._outbox.give_up(queued)
        else:
            self._outbox.remove([queued])
        self._attempts = 0

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
