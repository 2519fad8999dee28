"""Turns findings into messages and pictures, and keeps the evidence."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.finder import Change, EventFinder, Findings, Rejection
from farwatch.edge.events.messages import ChipScore, EventMessage, Notice, NoticeType, Picture, Sight, WallTime
from farwatch.edge.events.pictures import Photographer, to_jpeg
from farwatch.edge.events.settings import WatchSettings
from farwatch.edge.events.sightings import Box
from farwatch.edge.events.store import EvidenceStore
from farwatch.edge.frame import Frame

_MAX_CHIPS = 16
_NOTICES = {
    "flood": "Too much is changing at once, so new events are being held back.",
    "flood_over": "The flood is over. Events held back: {held_back}.",
    "turned": "The camera was turned. It is learning the new view; check that the zones still fit.",
}


@dataclass(slots=True)
class Step:
    """All that came of one frame."""

    frame: int
    """The frame's number, from 1."""
    sight: Sight
    scores: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 0)))
    """Chip rows × chip columns. Empty in a step that has no frame."""
    events: list[EventMessage] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    """A snapshot for each event that starts."""
    crops: list[Picture] = field(default_factory=list)
    """Close-ups from the course of events. They are for the record, and need not be sent."""
    rejections: list[Rejection] = field(default_factory=list)


class Announcer:
    def __init__(self, settings: WatchSettings, device: str, evidence_dir: Path | None) -> None:
        self._settings, self._device, self._seq = settings, device, 0
        self.store = EvidenceStore(evidence_dir, settings.evidence.quota_mb) if evidence_dir else None

    def configure(self, settings: WatchSettings) -> None:
        self._settings = settings
        if self.store:
            self.store.quota_mb = settings.evidence.quota_mb

    def announce(self, found: Findings, step: Step, wall: WallTime, detector: Detector, finder: EventFinder) -> None:
        for change in found.changes:
            message = self._message(change, step, wall, detector, finder)
            step.events.append(message)
            if change.type == "end" and self._settings.evidence.pictures:
                self._keep(message.event, "event.json", message.model_dump_json().encode())
        for news in found.news:
            self.notify(news.type, step, wall, news.held_back)

    def notify(self, kind: NoticeType, step: Step, wall: WallTime, held_back: int = 0) -> None:
        text = _NOTICES[kind].format(held_back=held_back)
        step.notices.append(Notice(**self._header(step, wall), type=kind, text=text, held_back=held_back))

    def photograph(self, found: Findings, step: Step, frame: Frame) -> None:
        evidence, photographer = self._settings.evidence, Photographer(frame, self._settings.zones)
        for kind, event, _ in found.changes if evidence.pictures else ():
            box = event.track.sighting.box
            if kind == "start":
                jpeg = to_jpeg(photographer.snapshot(box, event.path.points))
                step.pictures.append(Picture(event.id, step.frame, jpeg))
                self._keep(event.id, f"snapshot-{step.frame}.jpg", jpeg)
            # Updates 1, 2, 4, 8 and so on: a few crops then span an event of any length.
            elif kind == "update" and event.updates.bit_count() == 1 and event.updates.bit_length() <= evidence.crops:
                jpeg = to_jpeg(photographer.crop(box))
                step.crops.append(Picture(event.id, step.frame, jpeg))
                self._keep(event.id, f"crop-{step.frame}.jpg", jpeg)

    def _keep(self, event_id: str, name: str, content: bytes) -> None:
        if self.store:
            self.store.keep(event_id, name, content)

    def _header(self, step: Step, wall: WallTime) -> dict[str, Any]:
        return {"device": self._device, "time": wall.time, "time_trusted": wall.trusted, "frame": step.frame}

    def _message(
        self, change: Change, step: Step, wall: WallTime, detector: Detector, finder: EventFinder
    ) -> EventMessage:
        event, sighting, ended = change.event, change.event.track.sighting, change.type == "end"
        self._seq += 1
        return EventMessage(
            **self._header(step, wall),
            event=event.id,
            type=change.type,
            seq=self._seq,
            score=round(event.peak_score if ended else sighting.score, 6),
            threshold=round(detector.resting + event.bar * (sighting.score - detector.resting) / sighting.strength, 6),
            margin=round(event.margin / event.bar, 3),
            box=sighting.box,
            chips=_chips(event.chip_scores, sighting.box, detector.chip),
            frame_size=(detector.width, detector.height),
            zones=tuple(event.zones if ended else finder.zones.names_at(sighting.position)),
            path=tuple((int(point.real), int(point.imag)) for point in event.path.points),
            duration_s=round(event.track.seen_at - event.first_seen_at, 3),
            reason=change.reason,
        )


def _chips(scores: NDArray[np.float64], box: Box, chip: tuple[int, int]) -> tuple[ChipScore, ...]:
    left, top = box.x // chip[0], box.y // chip[1]
    touched = scores[top : (box.y + box.height - 1) // chip[1] + 1, left : (box.x + box.width - 1) // chip[0] + 1]
    highest = (divmod(int(index), touched.shape[1]) for index in np.argsort(-touched, None, "stable")[:_MAX_CHIPS])
    return tuple(ChipScore(col=left + col, row=top + row, score=round(touched[row, col], 6)) for row, col in highest)
