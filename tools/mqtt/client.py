"""The one client of a camera's `command/<name>`: for resends, live pictures, logs and `why`."""

import queue
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TypeVar

from farwatch.edge.delivery.broker import BrokerError, Connection, Receipt, Received
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import CameraCommand, Reply
from farwatch.tools.mqtt.parsing import parse
from farwatch.tools.terminal import printable

AnyReply = TypeVar("AnyReply", bound=Reply)

_REQUESTS_REMEMBERED = 2000


class CommandClient:
    """Safe to share between threads. Its owner subscribes to the replies, and hands each to `hear`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: OrderedDict[str, Callable[[bytes], None]] = OrderedDict()
        """By the topic of the reply."""

    def hear(self, message: Received) -> bool:
        """Return whether it answers a request of this client."""
        if listener := self._listeners.get(message.topic):
            listener(message.payload)
        return listener is not None

    def send(
        self, connection: Connection, device: str, level: str, command: CameraCommand, on_reply: Callable[[bytes], None]
    ) -> Receipt:
        """This never waits. `on_reply` runs on the thread that calls `hear`."""
        with self._lock:
            self._listeners[topics.topic(device, topics.REPLY, command.id)] = on_reply
            if len(self._listeners) > _REQUESTS_REMEMBERED:
                self._listeners.popitem(last=False)
        return connection.publish(topics.topic(device, level), command.model_dump_json(exclude_none=True).encode())

    def ask(
        self, connection: Connection, device: str, level: str, command: CameraCommand, timeout_s: float
    ) -> Iterator[bytes]:
        """Yield the replies, until none has come for `timeout_s`."""
        replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        try:
            connection.confirm(self.send(connection, device, level, command, replies.put), topics.topic(device, level))
            while True:
                yield replies.get(timeout=timeout_s)
        except queue.Empty:
            if connection.lost.is_set():
                raise BrokerError(f"lost the connection to {connection.name}") from None
        finally:
            with self._lock:
                self._listeners.pop(topics.topic(device, topics.REPLY, command.id), None)


def granted(kind: type[AnyReply], device: str, payload: bytes) -> AnyReply:
    """Read a reply. Raise `FarwatchError` if it is a refusal, and `ValueError` if it is not of that kind."""
    reply = parse(Reply, device, payload)
    if not reply.ok:
        raise FarwatchError(f"{device} refused the request: {printable(reply.error or 'it gave no reason')}")
    return parse(kind, device, payload)
