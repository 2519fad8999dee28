"""A subscription that outlasts the broker."""

import threading
import time
from collections.abc import Callable, Sequence

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, Received
from farwatch.edge.errors import FarwatchError
from farwatch.edge.system.backoff import Backoff

_STEADY_S = 5.0


class Link:
    """Connects again for ever. The first of `filters` must match no retained message.

    If `on_message` raises `FarwatchError`, the link ends without acknowledging, so a session keeps the message.
    """

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        filters: Sequence[str],
        on_message: Callable[[Received], None],
        *,
        session_s: int = 0,
        on_connect: Callable[[], None] = lambda: None,
    ) -> None:
        self.connection: Connection | None = None
        self.fault: str | None = "connecting"
        self._settings, self._client_id, self._filters, self._session_s = settings, client_id, filters, session_s
        self._on_message, self._on_connect = on_message, on_connect
        self._failure: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=client_id, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self) -> None:
        self._thread.join(2)

    def _run(self) -> None:
        pauses = Backoff(0.2, 5)
        while not self._stopping.is_set():
            began, self._failure = time.monotonic(), None
            try:
                self._listen()
                fault = "the connection was lost"
            except FarwatchError as error:
                fault = str(error)
            self.connection, self.fault = None, self._failure or fault
            if time.monotonic() > began + _STEADY_S:
                pauses.reset()
            self._stopping.wait(pauses.next())

    def _listen(self) -> None:
        with Connection(self._settings, self._client_id, session_s=self._session_s, on_message=self._take) as link:
            self._on_connect()
            # The first filter again after each other one. Its acknowledgement comes behind that one's retained
            # messages, so the broker, which drops what overflows its queue, never holds two filters' worth.
            first, *others = self._filters
            for topic in [first, *(topic for other in others for topic in (other, first))]:
                link.confirm(link.subscribe(topic, qos=1 if self._session_s else 0), f"a subscription to {topic}")
            self.connection, self.fault = link, None
            while not (link.lost.wait(0.1) or self._stopping.is_set()):
                pass

    def _take(self, message: Received) -> None:
        try:
            self._on_message(message)
        except FarwatchError as error:
            self._failure = str(error)
            raise SystemExit from None  # ends the network thread quietly, before it acknowledges
