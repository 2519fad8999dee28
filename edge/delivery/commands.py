"""What all requests on `command/<name>` have in common."""

import logging
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from pydantic import ValidationError

from farwatch.edge.delivery.broker import Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import Command, Reply

log = logging.getLogger(__name__)

_MAX_COMMAND_BYTES = 4096


Kind = TypeVar("Kind", bound=Command)


def listen(link: EventLink, level: str, kind: type[Kind], handler: Callable[[Kind], None]) -> None:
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

    link.subscribe(topics.topic(link.device, level), handle)


def answer(link: EventLink, command: Command, error: str | None) -> None:
    reply = Reply(id=command.id, ok=error is None, error=error).model_dump_json()
    link.send(topics.topic(link.device, topics.REPLY, command.id), reply.encode())
