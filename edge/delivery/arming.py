"""`command/arm`: stop and start alerts from afar, where the config allows it."""

import logging
from collections import deque
from datetime import datetime, timezone

from pydantic import Field, StrictBool, ValidationError

from farwatch.edge.config.sections import Name
from farwatch.edge.delivery import topics
from farwatch.edge.delivery.broker import Received
from farwatch.edge.delivery.courier import Courier
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.events.messages import Payload, Timestamp

log = logging.getLogger(__name__)

ARM = f"{topics.COMMAND}/arm"
_MAX_COMMAND_BYTES = 4096


class ArmCommand(Payload):
    """A request on `command/arm`."""

    id: Name
    """Names the reply's topic. A request whose id was seen lately is not carried out again."""
    expires: Timestamp
    armed: StrictBool


class Reply(Payload):
    """The answer on `reply/<id>`."""

    schema_version: int = Field(default=1, alias="schema")
    id: str
    ok: bool
    error: str | None = None


class Arming:
    def __init__(self, courier: Courier, outbox: Outbox, *, allowed: bool) -> None:
        self._courier, self._outbox, self._allowed = courier, outbox, allowed
        self._seen: deque[str] = deque(maxlen=256)
        if outbox.disarmed and not allowed:
            outbox.remember_disarmed(False)  # or allowing it again, months on, would silence the camera
        courier.subscribe(topics.topic(courier.device, ARM), self._handle)

    def _handle(self, message: Received) -> None:
        if message.retained or not 0 < len(message.payload) <= _MAX_COMMAND_BYTES:
            return
        try:
            command = ArmCommand.model_validate_json(message.payload)
        except ValidationError:
            log.warning('ignored a command on %s: it must be JSON with "id", "expires" and "armed"', message.topic)
            return
        if command.id in self._seen:
            return
        self._seen.append(command.id)
        error = self._objection(command)
        if error is None and command.armed == self._outbox.disarmed:
            self._outbox.remember_disarmed(not command.armed)
            log.info("armed" if command.armed else "disarmed")
        reply = Reply(id=command.id, ok=error is None, error=error).model_dump_json()
        self._courier.send(topics.topic(self._courier.device, topics.REPLY, command.id), reply.encode())

    def _objection(self, command: ArmCommand) -> str | None:
        if not self._allowed:
            return "commands.allow_disarm is not set in this device's config"
        if command.expires < datetime.now(timezone.utc):
            return "the command has expired by this device's clock"
        return None
