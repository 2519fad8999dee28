"""Sends what one destination is owed, on a thread of its own, so that a dead one holds up no other."""

import logging
import threading
import time
from abc import ABC, abstractmethod

from farwatch.edge.system.threads import Backoff, Worker
from farwatch.tools.hub.database import Database, DatabaseError
from farwatch.tools.notify.destination import Destination, Failure, Notification
from farwatch.tools.notify.machines import Machine
from farwatch.tools.notify.news import Alert
from farwatch.tools.notify.pacing import MOST_SINGLES, Pacer
from farwatch.tools.notify.store import Owed, Store
from farwatch.tools.notify.wording import ID_LETTERS, Wording, short_id
from farwatch.tools.terminal import printable

log = logging.getLogger(__name__)

_BUSY_TURN_S, _IDLE_TURN_S = 0.1, 5.0
_PAUSES_S, _PAUSES_WHEN_REFUSED_S = (1, 30), (5, 300)
_FAILURES_THAT_BLAME_THE_PICTURE = 5
_LARGEST_DIGEST = 2000


class Retrier(ABC):
    """Takes turns until it is stopped, and pauses after a failure."""

    def __init__(self, name: str, store: Store) -> None:
        self.fault: str | None = None
        self._name, self._store, self._failures = name, store, 0
        self._when_away, self._when_refused = Backoff(*_PAUSES_S), Backoff(*_PAUSES_WHEN_REFUSED_S)
        self._told: list[Owed] = []
        """Sent, but not yet noted on the disk."""
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._worker = Worker(name, self._run, restart=True)

    def start(self) -> None:
        self._worker.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()

    def join(self, timeout_s: float) -> None:
        """A notification that is on its way must be noted as told, or the next start would send it again."""
        self._worker.join(timeout_s)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                self._note_told()
                self._take_turn()
            except DatabaseError as error:
                self._fail(Failure(str(error)))

    @abstractmethod
    def _take_turn(self) -> None: ...

    def _note_told(self) -> None:
        if self._told:
            self._store.note_told(self._told)
            self._told = []

    def _fail(self, failure: Failure) -> None:
        fault = f"{self._name} has not been told, and will be tried again: {printable(failure.reason)}"
        if fault != self.fault:
            log.warning("%s", fault)
        self.fault, self._failures = fault, self._failures + 1
        pause_s = (self._when_refused if failure.is_refusal else self._when_away).next()
        self._stopping.wait(max(pause_s, failure.retry_after_s))

    def _recover(self) -> None:
        if self.fault:
            log.info("%s works again", self._name)
        self.fault, self._failures = None, 0
        self._when_away.reset()
        self._when_refused.reset()


class MachineSender(Retrier):
    def __init__(self, machine: Machine, store: Store, database: Database) -> None:
        super().__init__(machine.name, store)
        self._machine, self._database = machine, database

    def _take_turn(self) -> None:
        oldest = self._store.owed(self._machine.id, None, time.time(), 1)
        if not oldest:
            self._woken.wait(_IDLE_TURN_S)
            return
        alert = oldest[0].news
        assert isinstance(alert, Alert)
        if failure := self._machine.send(alert, self._database):
            self._fail(failure)
        else:
            self._told = oldest
            self._note_told()
            self._recover()


class Sender(Retrier):
    def __init__(self, destination: Destination, wording: Wording, store: Store) -> None:
        super().__init__(destination.name, store)
        self._destination, self._wording, self._pacer = destination, wording, Pacer()

    def _take_turn(self) -> None:
        with self._store.transaction():
            now = time.time()
            oldest = self._store.owed(self._destination.id, None, now, MOST_SINGLES + 1)
            choice = self._pacer.choose(oldest, self._store.latest_arrival(self._destination.id, None, now), now)
        if choice is None:
            self._woken.wait(_BUSY_TURN_S if oldest else _IDLE_TURN_S)
        elif choice == "digest":
            self._send_digest(now)
        else:
            self._send([choice], *self._wording.single(choice.news, now))

    def _send_digest(self, now: float) -> None:
        most_bytes = self._destination.most_bytes
        batch = self._store.owed(self._destination.id, None, now, min(most_bytes // ID_LETTERS, _LARGEST_DIGEST))
        title, body, count = self._wording.digest([owed.news for owed in batch], now, most_bytes)
        self._send(batch[:count], title, body, has_sequel=count < len(batch))

    def _send(self, batch: list[Owed], title: str, body: str, *, has_sequel: bool = False) -> None:
        notification = plain = Notification(title, body)
        shown = next((owed.news for owed in reversed(batch) if owed.has_picture), None)
        if isinstance(shown, Alert):
            caption = f"\nThe picture is of {short_id(shown)}." * (len(batch) > 1)
            name = f"{shown.device}-{short_id(shown)}.jpg"
            notification = Notification(title, body + caption, name, self._wording.picture(self._store.picture(shown)))
        failure = self._destination.send(notification)
        if failure and notification.jpeg and self._may_be_the_picture(failure):
            with_picture, failure = failure, self._destination.send(plain)
            if failure is None:
                log.warning("%s took the text, but not its picture: %s", self._destination.name, with_picture.reason)
        if failure:
            self._fail(failure)
        else:
            self._told = batch
            self._note_told()
            self._pacer.spend(has_sequel=has_sequel)
            self._recover()

    def _may_be_the_picture(self, failure: Failure) -> bool:
        """A new ntfy server refuses all attachments, and a mail server large ones."""
        is_lasting = failure.is_refusal or self._failures >= _FAILURES_THAT_BLAME_THE_PICTURE
        return is_lasting and not failure.asks_for_a_pause
