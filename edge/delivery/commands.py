"""What all requests on `command/<name>` have in common."""

import logging
from collections import deque
from collections.abc import Callable
from datetime import datetime, timezone
from typing import TypeVar

from pydantic import Field, ValidationError

from farwatch.edge.config.sections import Name
from farwatch.edge.delivery import topics
from farwatch.edge.delivery.broker import Received
from farwatch.edge.delivery.courier import Courier
from farwatch.edge.events.messages import Payload, Timestamp

log = logging.getLogger(__name__)

_MAX_COMMAND_BYTES = 4096


class Command(Payload):
    id: Name
    """Names the reply's topic. A request whose id was seen lately is not carried out again."""
    expires: Timestamp

    @property
    def lateness(self) -> str | None:
        return "the command has expired by this device's clock" if self.expires < datetime.now(timezone.utc) else None


class Reply(Payload):
    """The answer on `reply/<id>`."""

    schema_version: int = Field(default=1, alias="schema")
    id: str
    ok: bool
    error: str | None = None


Kind = TypeVar("Kind", bound=Command)


def listen(courier: Courier, level: str, kind: type[Kind], handler: Callable[[Kind], None]) -> None:
    """Hand over each well-formed command once, on the network thread. A retained one is ignored."""
    seen: deque[str] = deque(maxlen=256)

    def handle(message: Received) -> None:
        if message.retained or not 0 < len(message.payload) <= _MAX_COMMAND_BYTES:
            return
        try:
            command = kind.model_validate_json(message.payload)
        except ValidationError:
            log.warning("ignored a command on %s: it must be JSON of %s", message.topic, ", ".join(kind.model_fields))
            return
        if command.id not in seen:
            seen.append(command.id)
            handler(command)

    courier.subscribe(topics.topic(courier.device, level), handle)


def answer(courier: Courier, command: Command, error: str | None) -> None:
    reply = Reply(id=command.id, ok=error is None, error=error).model_dump_json()
    courier.send(topics.topic(courier.device, topics.REPLY, command.id), reply.encode())
