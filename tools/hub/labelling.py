"""Hands the events' close-ups to the model, on a thread of its own."""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.system.threads import Worker
from farwatch.tools.hub.database import Database, DatabaseError
from farwatch.tools.hub.records import EventRecord
from farwatch.tools.identify.labeller import Labeller
from farwatch.tools.identify.labels import UNKNOWN, Label

log = logging.getLogger(__name__)

LABEL_WAIT_S = 2.5  # the second close-up comes after 2 s, and the alert must have left by 3 s

_RETRY_S, _STOP_S = 5.0, 2.0
# Of the newest pictures, first those that an alert waits for, and then those of events that still have no label.
_NEXT = f"""
SELECT * FROM (
    SELECT picture, pictures.device, event, pictures.kind, frame, held_since ISNULL AS is_released, label
    FROM unlabelled CROSS JOIN pictures ON pictures.number = picture
    CROSS JOIN entries ON (entries.device, entries.kind, name) = (pictures.device, 'alert', event)
    ORDER BY picture DESC LIMIT 100
) ORDER BY is_released, label != '{UNKNOWN}', picture DESC LIMIT 1
"""


class _Job(NamedTuple):
    picture: int
    device: str
    event: str
    kind: str
    frame: int


class LabelQueue:
    """It is in the database, since a label may be all that makes an alert of an event, and a kill must lose none."""

    def __init__(
        self, database: Database, load: Callable[[], Labeller] | None, on_label: Callable[[str, str, Label], None]
    ) -> None:
        """`on_label` takes a device, an event and its label, inside a transaction."""
        self.is_ready = False
        """Whether a label is worth waiting for."""
        self._database, self._load, self._on_label = database, load, on_label
        self._labeller: Labeller | None = None
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._worker = Worker("labels", self._run, restart=True)

    def start(self) -> None:
        self._worker.start()

    def add(self, picture: int) -> None:
        if self._load:
            self._database.run("INSERT INTO unlabelled SELECT number FROM pictures WHERE number = ?", picture)
            self.wake()

    def wake(self) -> None:
        """A picture that came before its event can now be labelled."""
        self._woken.set()

    def close(self) -> None:
        self._stopping.set()
        self.wake()
        if self.is_ready:  # a download is not waited for
            self._worker.join(_STOP_S)

    def _run(self) -> None:
        if self._load and not self._labeller:
            try:
                self._labeller = self._load()
            except FarwatchError as error:
                log.warning("events get no labels: %s", error)
                self._load = None
        self.is_ready = self._labeller is not None
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                if self._labeller is None:
                    self._database.run("DELETE FROM unlabelled")
                    return
                if rows := self._database.run(_NEXT):
                    self._do(self._labeller, _Job(*rows[0][: len(_Job._fields)]))
                else:
                    self._woken.wait()
            except DatabaseError:  # the subscriber tells of it
                self._stopping.wait(_RETRY_S)

    def _do(self, labeller: Labeller, job: _Job) -> None:
        label: Label = UNKNOWN
        try:
            label = self._label(labeller, job)
        finally:  # whatever went wrong with this picture, it must not stop the next
            with self._database.transaction():
                self._database.run("DELETE FROM unlabelled WHERE picture = ?", job.picture)
                if label != UNKNOWN:
                    self._on_label(job.device, job.event, label)

    def _label(self, labeller: Labeller, job: _Job) -> Label:
        part = None
        if job.kind == topics.SNAPSHOT:
            query = "SELECT body FROM entries WHERE (device, kind, name) = (?, 'alert', ?)"
            body = self._database.value(query, job.device, job.event)
            record = EventRecord.model_validate_json(body) if body else None
            if record is None or record.has_close_ups or record.latest.test or record.inset is None:
                return UNKNOWN
            part = record.inset
        jpeg = self._database.value("SELECT content FROM pictures WHERE number = ?", job.picture)
        return labeller.label((job.device, job.event), jpeg or b"", part=part)
