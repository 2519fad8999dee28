"""`command/arm`: stop and start alerts from afar, where the config allows it."""

import logging

from farwatch.edge.delivery.commands import answer, listen
from farwatch.edge.delivery.event_link import EventLink
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import ArmCommand

log = logging.getLogger(__name__)

ARM = f"{topics.COMMAND}/arm"


class Arming:
    def __init__(self, link: EventLink, outbox: Outbox, *, allowed: bool) -> None:
        self._link, self._outbox, self._allowed = link, outbox, allowed
        if outbox.disarmed and not allowed:
            outbox.remember_disarmed(False)  # or allowing it again, months on, would silence the camera
        listen(link, ARM, ArmCommand, self._handle)

    def _handle(self, command: ArmCommand) -> None:
        error = command.lateness if self._allowed else "commands.allow_disarm is not set in this device's config"
        if error is None and command.armed == self._outbox.disarmed:
            self._outbox.remember_disarmed(not command.armed)
            log.info("armed" if command.armed else "disarmed")
        answer(self._link, command, error)
