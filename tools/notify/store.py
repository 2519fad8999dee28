"""What is owed to each destination, in the hub's database."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from pydantic import TypeAdapter

from farwatch.tools.hub.alert import Alert
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.history import History, Snapshot
from farwatch.tools.notify.news import News, Queue, queue_of

OWED_DAYS, TOLD_DAYS = 30, 7

_DAY_S = 86400
_SENT_DAYS = 2
_OWED = "FROM news INDEXED BY owed WHERE destination = ?1 AND body NOTNULL AND earliest <= ?3"
_QUEUED = "FROM news INDEXED BY queued WHERE destination = ?1 AND queue = ?2 AND body NOTNULL AND earliest <= ?3"
_HAS = "EXISTS (SELECT 1 FROM pictures WHERE (pictures.device, pictures.event, kind) = (news.device, news.event, '{}'))"
_NEWS: TypeAdapter[News] = TypeAdapter(News)

Earliest = Mapping[str, float]
"""By a destination's id, the Unix time before which it must not be told."""


class Owed(NamedTuple):
    number: int
    news: News
    received: float
    has_picture: bool
    has_clip: bool = False


class Store:
    """Safe to share between threads. Where a `queue` is None, all are meant."""

    def __init__(self, database: Database, history: History) -> None:
        self._run, self._history = database.run, history
        self.transaction = database.transaction

    def owe(self, news: News, key: str, earliest: Earliest, received: float) -> None:
        """Of the news that has one device and key, a destination is owed only the first."""
        event, body = news.event if isinstance(news, Alert) else None, news.model_dump_json()
        with self.transaction():
            for destination, moment in earliest.items():
                row = destination, news.device, key, received, moment, queue_of(news), event, body
                self._run("INSERT OR IGNORE INTO news VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", *row)

    def owed(self, destination: str, queue: Queue | None, now: float, most: int) -> list[Owed]:
        """The oldest first."""
        columns = f"number, body, received, {_HAS.format('snapshot')}, {_HAS.format('clip')}"
        query = f"SELECT {columns} {_QUEUED if queue else _OWED} ORDER BY number LIMIT ?4"
        rows = self._run(query, destination, queue, now, most)
        return [
            Owed(number, _NEWS.validate_json(body), received, bool(has_picture), bool(has_clip))
            for number, body, received, has_picture, has_clip in rows
        ]

    def latest_arrival(self, destination: str, queue: Queue, now: float) -> float:
        rows = self._run(f"SELECT received {_QUEUED} ORDER BY number DESC LIMIT 1", destination, queue, now)
        return rows[0][0] if rows else 0

    def note_told(self, told: Iterable[Owed]) -> None:
        with self.transaction():
            for owed in told:
                self._run("UPDATE news SET body = NULL WHERE number = ?", owed.number)

    def note_sent(self, destination: str, queue: Queue, time: float) -> None:
        self._run("INSERT INTO sent VALUES (?, ?, ?)", destination, queue, time)

    def sent_since(self, destination: str, time: float) -> list[tuple[Queue, float]]:
        """The queue and time of each notification, the oldest first."""
        query = "SELECT queue, time FROM sent WHERE destination = ? AND time >= ? ORDER BY time"
        return self._run(query, destination, time)

    def settle_destinations(self, current: Collection[str], heirs_of: Callable[[str, News], Earliest]) -> None:
        """A URL that was put right is a new destination, so new ones inherit what is owed to those that are gone."""
        with self.transaction():
            known = {row[0] for row in self._run("SELECT id FROM destinations")}
            for gone in known.difference(current):
                query = "SELECT number, key, received, body FROM news WHERE destination = ? AND body NOTNULL"
                for number, key, received, body in self._run(f"{query} ORDER BY number", gone):
                    news = _NEWS.validate_json(body)
                    if heirs := {heir: moment for heir, moment in heirs_of(gone, news).items() if heir not in known}:
                        self.owe(news, key, heirs, received)
                        self._run("DELETE FROM news WHERE number = ?", number)
            for destination in current:
                self._run("INSERT OR IGNORE INTO destinations VALUES (?)", destination)

    def picture(self, alert: Alert) -> Snapshot | None:
        return self._history.snapshot(alert.device, alert.event)

    def clip(self, alert: Alert) -> bytes | None:
        return self._history.clip(alert.device, alert.event)

    def told_faults(self) -> list[tuple[str, str, str]]:
        """The device, key and text of each fault that people were told of, and not yet of its end."""
        return self._run("SELECT * FROM faults")

    def note_fault(self, device: str, key: str, text: str | None) -> None:
        """With no text, it has ended."""
        if text is None:
            self._run("DELETE FROM faults WHERE (device, key) = (?, ?)", device, key)
        else:
            self._run("REPLACE INTO faults VALUES (?, ?, ?)", device, key, text)

    def prune(self, now: float) -> int:
        """Return how many notifications were given up."""
        with self.transaction():
            self._run("DELETE FROM sent WHERE time < ?", now - _SENT_DAYS * _DAY_S)
            self._run("DELETE FROM news WHERE received < ? AND body ISNULL", now - TOLD_DAYS * _DAY_S)
            return len(self._run("DELETE FROM news WHERE received < ? RETURNING 1", now - OWED_DAYS * _DAY_S))
