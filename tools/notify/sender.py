"""Sends what one destination is owed, on a thread of its own, so that a dead one holds up no other."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from farwatch.edge.system.threads import Backoff, Worker
from farwatch.tools.hub.database import Database, DatabaseError
from farwatch.tools.notify.destination import Attachment, Destination, Notification, PartsTaken
from farwatch.tools.notify.failures import Failure
from farwatch.tools.notify.machines import Machine
from farwatch.tools.notify.news import Alert, Queue
from farwatch.tools.notify.pacing import DAY_S, MOST_SINGLES, DailyBudget, Pacer
from farwatch.tools.notify.store import Owed, Store
from farwatch.tools.notify.wording import ID_LETTERS, Wording, short_id
from farwatch.tools.terminal import printable

log = logging.getLogger(__name__)

_BUSY_TURN_S, _IDLE_TURN_S = 0.1, 5.0
_PAUSES_S, _PAUSES_WHEN_REFUSED_S = (1, 30), (5, 300)
_FAILURES_THAT_BLAME_THE_PICTURE = 5
_LARGEST_DIGEST, _MOST_UNFINISHED = 2000, 50
_QUEUES: tuple[Queue, ...] = ("people", "faults", "rest")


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

    def _recover(self, lesser_fault: str | None = None) -> None:
        if lesser_fault and lesser_fault != self.fault:
            log.warning("%s", lesser_fault)
        elif self.fault and not lesser_fault:
            log.info("%s works again", self._name)
        self.fault, self._failures = lesser_fault, 0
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


@dataclass
class _Delivery:
    notification: Notification
    progress: PartsTaken = field(default_factory=PartsTaken)
    failures: int = 0


class Sender(Retrier):
    def __init__(self, destination: Destination, wording: Wording, store: Store) -> None:
        super().__init__(destination.name, store)
        self._destination, self._wording = destination, wording
        self._pacers = {queue: Pacer(waits_for_clips=destination.plays_clips) for queue in _QUEUES}
        self._turns = list(_QUEUES)
        """The queue that was served longest ago comes first."""
        self._budget: DailyBudget | None = None
        if destination.daily_cap:
            self._budget = DailyBudget(destination.daily_cap, store.sent_since(destination.id, time.time() - DAY_S))
        self._unfinished: deque[_Delivery] = deque(maxlen=_MOST_UNFINISHED)
        """Those that reached someone, but not everyone or not whole. They must not hold up the next."""
        self._when_unfinished, self._finish_at = Backoff(*_PAUSES_WHEN_REFUSED_S), 0.0

    def _take_turn(self) -> None:
        is_busy = False
        for queue in self._turns:
            now = time.time()
            allowance = self._budget.allowance(queue, now) if self._budget else math.inf
            if allowance < 1:
                continue
            with self._store.transaction():
                oldest = self._store.owed(self._destination.id, queue, now, MOST_SINGLES + 1)
                latest_arrival = self._store.latest_arrival(self._destination.id, queue, now) if oldest else 0
            if choice := self._pacers[queue].choose(oldest, latest_arrival, now, allowance):
                self._turns = [*(other for other in self._turns if other != queue), queue]
                self._send(queue, choice, now)
                return
            is_busy = is_busy or bool(oldest)
        if self._unfinished and time.monotonic() >= self._finish_at:
            self._finish_one()
        else:
            self._woken.wait(_BUSY_TURN_S if is_busy or self._unfinished else _IDLE_TURN_S)

    def _send(self, queue: Queue, choice: Owed | Literal["digest"], now: float) -> None:
        if choice == "digest":
            most_bytes = self._destination.most_bytes
            batch = self._store.owed(self._destination.id, queue, now, min(most_bytes // ID_LETTERS, _LARGEST_DIGEST))
            title, body, count = self._wording.digest([owed.news for owed in batch], now, most_bytes)
        else:
            batch, count = [choice], 1
            title, body = self._wording.single(choice.news, now)
        delivery = _Delivery(self._notification(batch[:count], title, body), failures=self._failures)
        failure = self._attempt(delivery)
        if failure and not delivery.progress.taken:
            self._fail(failure)
            return
        self._told = batch[:count]
        self._pacers[queue].spend(now, has_sequel=count < len(batch))
        if self._budget:
            self._budget.spend(queue, now)
        self._settle(delivery, failure)
        self._note_told()
        if self._budget:
            self._store.note_sent(self._destination.id, queue, now)

    def _notification(self, batch: list[Owed], title: str, body: str) -> Notification:
        shown = next((owed for owed in reversed(batch) if owed.has_picture), batch[-1])
        attachments: tuple[Attachment, ...] = ()
        if isinstance(shown.news, Alert):
            attachments = self._attachments(shown.news)
            if attachments and len(batch) > 1:
                body += f"\nThe picture is of {short_id(shown.news)}."
        is_urgent = any(isinstance(owed.news, Alert) or not owed.news.is_routine for owed in batch)
        return Notification(title, body, attachments, self._wording.link(shown.news), is_urgent)

    def _attachments(self, alert: Alert) -> tuple[Attachment, ...]:
        name = f"{alert.device}-{short_id(alert)}"
        jpeg = self._wording.picture(self._store.picture(alert))
        clip = self._store.clip(alert) if self._destination.plays_clips else None
        files = (
            Attachment(jpeg or b"", f"{name}.jpg", "image/jpeg"),
            Attachment(clip or b"", f"{name}.mp4", "video/mp4"),
        )
        return tuple(file for file in files if file.content)

    def _attempt(self, delivery: _Delivery) -> Failure | None:
        """A new ntfy server refuses all attachments, and a mail server large ones, so they are shed from the last."""
        notification = delivery.notification
        failure = first_failure = self._destination.send(notification, delivery.progress)
        while failure and notification.attachments and _may_be_an_attachment(failure, delivery.failures):
            notification = notification._replace(attachments=notification.attachments[:-1])
            failure = self._destination.send(notification, delivery.progress)
        if first_failure and not failure:
            log.warning("%s took the text, but not its picture: %s", self._name, printable(first_failure.reason))
        return failure

    def _settle(self, delivery: _Delivery, failure: Failure | None) -> None:
        if failure is None:
            self._recover()
            return
        sequel = "" if failure.is_permanent else ", and the rest will be tried again"
        self._recover(f"{self._name} was told only in part{sequel}: {printable(failure.reason)}")
        if not failure.is_permanent:
            delivery.failures += 1
            self._unfinished.append(delivery)
            self._finish_at = time.monotonic() + max(self._when_unfinished.next(), failure.retry_after_s)

    def _finish_one(self) -> None:
        delivery = self._unfinished.popleft()
        failure = self._attempt(delivery)
        if failure is None:
            self._when_unfinished.reset()
        self._settle(delivery, failure)


def _may_be_an_attachment(failure: Failure, earlier_failures: int) -> bool:
    is_lasting = failure.cause == "message" or earlier_failures >= _FAILURES_THAT_BLAME_THE_PICTURE
    return is_lasting and failure.cause != "address" and not failure.retry_after_s
