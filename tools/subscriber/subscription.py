"""A subscription that outlasts the broker."""

import contextlib
from collections.abc import Callable, Mapping

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection, Received, RefusedError
from farwatch.edge.delivery.link import Link

SESSION_S = 30 * 86400


class Subscription(Link):
    """`filters` gives each filter its QoS. The first must match no retained message.

    For `session_s`, the broker keeps what has QoS 1 while the subscriber is away. If `on_message` raises
    `FarwatchError`, the connection ends without acknowledging, so a session brings the message again.
    """

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        filters: Mapping[str, int],
        on_message: Callable[[Received], None],
        *,
        session_s: int = 0,
    ) -> None:
        super().__init__(client_id, settings, client_id, session_s=session_s, longest_pause_s=5)
        self.fault = "connecting"
        self._filters, self._on_message = filters, on_message

    def _greet(self, connection: Connection) -> None:
        def subscribe(topic: str) -> None:
            connection.confirm(connection.subscribe(topic, qos=self._filters[topic]), f"a subscription to {topic}")

        first, *others = self._filters
        subscribe(first)
        for topic in others:
            with contextlib.suppress(RefusedError):  # a login that may read alerts alone still gets those
                subscribe(topic)
            # This acknowledgement comes behind that filter's retained messages, so the broker, which drops what
            # overflows its queue, never holds two filters' worth.
            subscribe(first)

    def _hear(self, message: Received) -> None:
        self._on_message(message)
