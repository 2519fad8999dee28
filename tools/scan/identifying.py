"""Labels a scan's events from the close-ups that a camera would send to the hub."""

from collections.abc import Iterable
from pathlib import Path

from farwatch.edge.config.watch import EvidenceSettings
from farwatch.edge.errors import InputError
from farwatch.edge.evidence.collector import Shot
from farwatch.edge.protocol.events import EventMessage
from farwatch.edge.system.board import cores
from farwatch.tools.identify.labeller import load_labeller
from farwatch.tools.identify.labels import UNKNOWN, Label


class LabelledEnd(EventMessage):
    label: Label


class ScanLabeller:
    def __init__(self, evidence: EvidenceSettings, model_folder: Path | None) -> None:
        if not (evidence.pictures and evidence.crops):
            raise InputError("--identify needs close-ups, which evidence.pictures or evidence.crops turns off")
        self._labeller = load_labeller(model_folder, threads=cores())  # the scan waits for each look
        self._labels: dict[str, Label] = {}

    def label_ends(self, messages: Iterable[EventMessage], shots: Iterable[Shot]) -> list[EventMessage]:
        """Take every step's messages and pictures."""
        for shot in shots:
            if shot.kind == "crop":
                self._labels[shot.message.event] = self._labeller.label(shot.message.event, shot.encode())
        return [self._labelled(message) if message.type == "end" else message for message in messages]

    def _labelled(self, end: EventMessage) -> LabelledEnd:
        return LabelledEnd.model_construct(**dict(end), label=self._labels.pop(end.event, UNKNOWN))
