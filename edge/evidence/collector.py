"""Chooses which event messages get a picture, and keeps the evidence."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.evidence.pictures import Photographer, to_jpeg
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.frame import Box, Frame
from farwatch.edge.protocol.events import EventMessage, Picture


class EvidenceCollector:
    def __init__(self, settings: WatchSettings, evidence_dir: Path | None) -> None:
        self._settings, self._updates = settings, Counter[str]()
        self.store = EvidenceStore(evidence_dir, settings.evidence.quota_mb) if evidence_dir else None

    def configure(self, settings: WatchSettings) -> None:
        self._settings = settings
        if self.store:
            self.store.quota_mb = settings.evidence.quota_mb

    def record(self, message: EventMessage) -> None:
        if message.type == "update":
            self._updates[message.event] += 1
        elif message.type == "end":
            del self._updates[message.event]
            if self._settings.evidence.pictures:
                self._keep(message.event, "event.json", message.model_dump_json().encode())

    def photograph(self, messages: Sequence[EventMessage], frame: Frame) -> tuple[list[Picture], list[Picture]]:
        """The snapshots and the crops."""
        evidence, photographer = self._settings.evidence, Photographer(frame, self._settings.zones)
        snapshots, crops = [], []
        for message in messages if evidence.pictures else ():
            box, updates = Box(*message.box), self._updates[message.event]
            if message.type == "start":
                jpeg = to_jpeg(photographer.snapshot(box, [complex(*point) for point in message.path]))
                snapshots.append(Picture(message.event, message.frame, jpeg))
                self._keep(message.event, f"snapshot-{message.frame}.jpg", jpeg)
            # Updates 1, 2, 4, 8 and so on: a few crops then span an event of any length.
            elif message.type == "update" and updates.bit_count() == 1 and updates.bit_length() <= evidence.crops:
                jpeg = to_jpeg(photographer.crop(box))
                crops.append(Picture(message.event, message.frame, jpeg))
                self._keep(message.event, f"crop-{message.frame}.jpg", jpeg)
        return snapshots, crops

    def _keep(self, event_id: str, name: str, content: bytes) -> None:
        if self.store:
            self.store.keep(event_id, name, content)
