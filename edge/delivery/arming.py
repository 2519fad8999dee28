"""`command/arm`: stop and start alerts from afar, where the config allows it."""

import logging

from pydantic import StrictBool

from farwatch.edge.delivery import topics
from farwatch.edge.delivery.commands import Command, answer, listen
from farwatch.edge.delivery.courier import Courier
from farwatch.edge.delivery.outbox import Outbox

log = logging.getLogger(__name__)

ARM = f"{topics.COMMAND}/arm"


class ArmCommand(Command):
    """A request on `command/arm`."""

    armed: StrictBool


class Arming:
    def __init__(self, courier: Courier, outbox: Outbox, *, allowed: bool) -> None:
        self._courier, self._outbox, self._allowed = courier, outbox, allowed
        if outbox.disarmed and not allowed:
            outbox.remember_disarmed(False)  # or allowing it again, months on, would silence the camera
        listen(courier, ARM, ArmCommand, self._handle)

    def _handle(self, command: ArmCommand) -> None:
        error = command.lateness if self._allowed else "commands.allow_disarm is not set in this device's config"
        if error is None and command.armed == self._outbox.disarmed:
            self._outbox.remember_disarmed(not command.armed)
            log.info("armed" if command.armed else "disarmed")
        answer(self._courier, command, error)
