"""Publishing for short commands, which have no outbox and would rather fail than wait."""

from collections.abc import Iterable

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.loading import validate
from farwatch.edge.delivery.broker import Connection
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.events import EventMessage, EventPicture, Notice, PictureKind
from farwatch.edge.protocol.payload import new_id


class Publisher:
    """Connects at once, and raises `FarwatchError` if that or a later message fails.

    with Publisher("mqtt://127.0.0.1", "demo") as publisher:
        publisher.send(step.events, step.notices)
    """

    def __init__(self, url: str, device: str) -> None:
        self._device = device
        self._connection = Connection(validate(MqttSettings, {"url": url}, "the broker"), f"fw-{new_id()[:20]}")

    def send(self, events: Iterable[EventMessage] = (), notices: Iterable[Notice] = ()) -> None:
        """Return when the broker has acknowledged everything."""
        for level, messages in ((topics.EVENT, events), (topics.NOTICE, notices)):
            for message in messages:
                self._publish(level, message.model_dump_json().encode())

    def send_picture(self, kind: PictureKind, picture: EventPicture) -> None:
        self._publish(topics.of_picture(kind, picture.event, picture.frame), picture.content)

    def _publish(self, level: str, payload: bytes) -> None:
        topic = topics.topic(self._device, level)
        self._connection.confirm(self._connection.publish(topic, payload), topic)

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
