"""Pictures travel on a connection of their own, so that no event waits behind one on a slow link.

This is where they leave the camera, and so where each is checked against the privacy zones that are in force by then.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import NamedTuple

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import TOO_LARGE, Connection, LostError
from farwatch.edge.delivery.commands import ZONES_CHANGED
from farwatch.edge.delivery.link import Link
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.sender import Refusals
from farwatch.edge.errors import FarwatchError
from farwatch.edge.evidence.labels import label_of
from farwatch.edge.evidence.store import StoredPicture
from farwatch.edge.protocol import topics

ZoneKeys = frozenset[str]

_KINDS = (topics.SNAPSHOT, topics.CROP, topics.CLIP, topics.LAST_SNAPSHOT)
_FAILURES_SHOWN_FROM = 3
_CHECK_EVERY_S = 0.05


class _Outgoing(NamedTuple):
    topic: str
    content: bytes
    masked: ZoneKeys


class _Asked(NamedTuple):
    topic: str
    encode: Callable[[], bytes]
    masked: ZoneKeys
    outcome: Future[str | None]


class PictureLink(Link):
    """Sends pictures that were asked for, and then those that wait in the evidence store, newest first.

    With `ends_on_newest`, the newest snapshot is sent once more if older ones followed it, for a viewer who shows
    whichever came last.
    """

    def __init__(
        self,
        settings: MqttSettings,
        device: str,
        outbox: Outbox,
        zones: Callable[[], ZoneKeys],
        may_send: Callable[[], bool],
        *,
        ends_on_newest: bool,
    ) -> None:
        """`zones` gives the privacy zones in force. Stored pictures wait while `may_send` says no."""
        super().__init__("pictures", settings, f"farwatch-{device}-pictures")
        self._device, self._outbox, self._store = device, outbox, outbox.evidence
        self._zones, self._may_send, self._ends_on_newest = zones, may_send, ends_on_newest
        self._refusals = Refusals(outbox, device)
        self._asked = deque[_Asked]()
        self._newest: tuple[int, _Outgoing] | None = None
        self._failures = 0

    @property
    def problems(self) -> list[str]:
        is_stuck = self._failures >= _FAILURES_SHOWN_FROM and self._store.unsent_count
        faults = [f"pictures cannot be sent: {self.fault}"] if is_stuck and self.fault else []
        return [*super().problems, *self._refusals.problems, *faults]

    def retry_now(self) -> None:
        self._refusals.retry_now()
        super().retry_now()

    def send_soon(self, topic: str, encode: Callable[[], bytes], masked: ZoneKeys) -> Future[str | None]:
        """Send a picture that is not worth storing. The result is None, or the reason why it was refused."""
        self._asked.append(asked := _Asked(topic, encode, masked, Future()))
        super().retry_now()
        return asked.outcome

    def _run(self) -> None:
        if self._outbox.state.unlabelled_zones is None:
            self._outbox.remember(unlabelled_zones=self._zones())
        super()._run()

    def _is_wanted(self) -> bool:
        return bool(self._must_clear or self._asked or self._next_stored())

    @property
    def _must_clear(self) -> bool:
        """Without `last_snapshot`, the event link clears whatever is retained."""
        return self._settings.last_snapshot and not self._may_leave(self._outbox.state.retained_zones)

    def _may_leave(self, masked: ZoneKeys) -> bool:
        return self._zones() <= masked

    def _next_stored(self) -> StoredPicture | None:
        kinds = [kind for kind in _KINDS if not self._refusals.is_paused(kind)]
        newest = self._store.newest_unsent(kinds) if self._may_send() else None
        close_up = self._store.newest_unsent([topics.CROP]) if topics.CROP in kinds else None
        if newest and close_up and (close_up.event, close_up.frame) == (newest.event, newest.frame):
            return close_up  # it is small, and the hub's label waits for it
        return newest

    def _greet(self, connection: Connection) -> None:
        self._refusals.retry_now()

    def _advance(self, connection: Connection) -> None:
        if connection.lost.is_set():
            return
        if self._must_clear:
            # On this connection, so that it comes after any picture that was on its way, and before any new one.
            self._publish(connection, _Outgoing(topics.LAST_SNAPSHOT, b"", self._zones()))
        elif self._asked:
            self._send_asked(connection, self._asked.popleft())
        elif picture := self._next_stored():
            self._send_stored(connection, picture)
        else:
            return
        self.wake()

    def _send_asked(self, connection: Connection, asked: _Asked) -> None:
        try:
            asked.outcome.set_result(self._publish(connection, _Outgoing(asked.topic, asked.encode(), asked.masked)))
        except LostError:  # an idle connection may well have gone stale
            self._asked.appendleft(asked)
            raise
        except Exception as error:
            asked.outcome.set_exception(error)

    def _send_stored(self, connection: Connection, picture: StoredPicture) -> None:
        if (content := picture.read()) is None:
            self._store.finish(picture, dropped=True)
            return
        label = label_of(content)
        masked = label.masked if label else self._outbox.state.unlabelled_zones or frozenset()
        outgoing = _Outgoing(picture.topic, content, masked)
        answer = self._publish(connection, outgoing)
        if answer != ZONES_CHANGED and self._refusals.note(picture.topic, connection, answer):
            return
        self._store.finish(picture, dropped=answer is not None)
        if answer == TOO_LARGE:
            self._size_limit.forget()  # a guess may cost the picture that led to it, and no other
        if self._ends_on_newest and picture.kind == topics.SNAPSHOT and answer is None:
            self._end_on_newest(connection, picture.serial, outgoing)

    def _end_on_newest(self, connection: Connection, serial: int, snapshot: _Outgoing) -> None:
        if self._newest is None or serial > self._newest[0]:
            self._newest = serial, snapshot
        elif not self._store.newest_unsent([topics.SNAPSHOT]):
            self._publish(connection, self._newest[1])

    def _publish(self, connection: Connection, picture: _Outgoing) -> str | None:
        """Wait for the broker. Return None, or the reason why it does not have the picture."""
        if not self._may_leave(picture.masked):
            return ZONES_CHANGED
        is_retained = picture.topic == topics.LAST_SNAPSHOT
        if is_retained:  # the broker may have either picture, until it has answered
            self._outbox.remember(retained_zones=self._outbox.state.retained_zones & picture.masked)
        receipt = connection.publish(topics.topic(self._device, picture.topic), picture.content, retain=is_retained)
        while not wait([receipt], _CHECK_EVERY_S).done:
            if self._stopping.is_set() or not self._may_leave(picture.masked):
                connection.abort()  # so the rest of it never arrives
            self._check_still_up(connection)
        self._failures = 0
        if is_retained and (receipt.result() is None or not picture.content):
            self._outbox.remember(retained_zones=picture.masked)
        return receipt.result()

    def _fail(self, error: FarwatchError) -> None:
        super()._fail(error)
        self._failures += 1
        while self._asked and not isinstance(error, LostError):
            self._asked.popleft().outcome.set_exception(error)
