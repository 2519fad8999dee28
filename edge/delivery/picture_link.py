"""Pictures travel on a connection of their own, so that no event waits behind one on a slow link."""

from collections.abc import Callable

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection
from farwatch.edge.delivery.link import Link
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.outgoing import Kind, OutgoingMessage, Queue
from farwatch.edge.delivery.sender import Sender
from farwatch.edge.delivery.store import Queued
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics

_FAILURES_SHOWN_FROM = 3


class PictureLink(Link):
    """With `ends_on_newest`, the newest snapshot is sent once more if older ones followed it.

    That is for a viewer who shows whichever came last.
    """

    def __init__(
        self, settings: MqttSettings, device: str, outbox: Outbox, may_send: Callable[[], bool], *, ends_on_newest: bool
    ) -> None:
        super().__init__("pictures", settings, f"farwatch-{device}-pictures")
        self._outbox, self._may_send, self._ends_on_newest = outbox, may_send, ends_on_newest
        self._sender = Sender(outbox, Queue.PICTURES, device, self.wake)
        self._newest: Queued | None = None
        self._overtaken = False
        self._failures = self._cuts = 0

    @property
    def problems(self) -> list[str]:
        is_stuck = self._failures >= _FAILURES_SHOWN_FROM and self._outbox.depth(Queue.PICTURES)
        faults = [f"pictures cannot be sent: {self.fault}"] if is_stuck and self.fault else []
        return [*super().problems, *self._sender.problems, *faults]

    def retry_now(self) -> None:
        self._sender.retry_now()
        super().retry_now()

    def cut_off(self) -> None:
        """The pictures have been dropped, so the one that is on its way must not arrive."""
        self._cuts, self._newest = self._cuts + 1, None
        super().cut_off()

    def _is_wanted(self) -> bool:
        return self._must_clear or (self._may_send() and self._sender.has_work)

    @property
    def _must_clear(self) -> bool:
        """Without `last_snapshot`, the event link clears whatever is retained."""
        return self._settings.last_snapshot and self._outbox.state.snapshot_is_stale

    def _advance(self, connection: Connection) -> None:
        cuts = self._cuts
        if self._must_clear:
            # On this connection, so that it comes after any picture that was on its way, and before any new one.
            cleared = self._sender.publish(connection, OutgoingMessage.of(topics.LAST_SNAPSHOT, b""))
            connection.await_answer(cleared, "the clearing of last_snapshot")
            self._outbox.note_snapshot_cleared(lambda: cuts == self._cuts)
        dropped, may_send = self._outbox.state.dropped.total(), self._may_send()
        for queued in self._sender.advance(connection, may_send=may_send):
            self._failures = 0
            if self._ends_on_newest and queued.message.kind == Kind.SNAPSHOT:
                newest = self._newest
                self._overtaken = bool(newest and newest.store is queued.store and newest.position > queued.position)
                self._newest = newest if self._overtaken else queued
        if cuts != self._cuts:
            self._newest = None
        if self._outbox.state.dropped.total() > dropped:
            self._size_limit.forget()  # a guess may cost the picture that led to it, and no other
        if (newest := self._newest) and self._overtaken and may_send and Kind.SNAPSHOT not in self._outbox.stored_kinds:
            self._sender.publish(connection, newest.message)
            self._overtaken = False

    def _fail(self, error: FarwatchError) -> None:
        super()._fail(error)
        self._failures += 1
