"""What all requests on `command/<name>` have in common."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from pydantic import ValidationError

from farwatch.edge.delivery.broker import Received
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import Command, Reply

log = logging.getLogger(__name__)

_MAX_COMMAND_BYTES = 4096

Request = TypeVar("Request", bound=Command)


class Allowance:
    """Limits a rate over time, and lets `burst_s` seconds' worth go at once."""

    def __init__(self, per_minute: float, burst_s: float) -> None:
        self._cost_s, self._burst_s, self._paid_until = 60 / per_minute, burst_s, 0.0

    @property
    def is_spent(self) -> bool:
        return self._paid_until > time.monotonic() + self._burst_s

    def spend(self, count: int) -> None:
        self._paid_until = max(self._paid_until, time.monotonic()) + count * self._cost_s


def listen(
    link: EventLink, level: str, kind: type[Request], handler: Callable[[Request], None], *, needs: tuple[str, bool]
) -> None:
    """Hand over each well-formed command once, on the network thread. A retained one is ignored.

    `needs` is the name and value of the key in `[commands]` that allows it. A `FarwatchError` is sent as the answer.
    """
    seen: deque[str] = deque(maxlen=256)
    key, allowed = needs

    def handle(message: Received) -> None:
        if message.retained or not 0 < len(message.payload) <= _MAX_COMMAND_BYTES:
            return
        try:
            command = kind.model_validate_json(message.payload)
        except ValidationError:
            log.warning("ignored a command on %s: it must be JSON of %s", message.topic, ", ".join(kind.model_fields))
            return
        if command.id in seen:
            return
        seen.append(command.id)
        try:
            if objection := command.lateness if allowed else f"commands.{key} is not set in this device's config":
                raise FarwatchError(objection)
            handler(command)
        except FarwatchError as error:
            answer(link, command, str(error))

    link.subscribe(topics.topic(link.device, level), handle)


def answer(link: EventLink, command: Command, error: str | None) -> None:
    reply = Reply(id=command.id, ok=error is None, error=error).model_dump_json()
    link.send(topics.topic(link.device, topics.REPLY, command.id), reply.encode())
