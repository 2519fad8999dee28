"""Chooses which frames give pictures, and cuts out their pixels. Drawing and encoding can then wait."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from farwatch.edge.config.watch import EvidenceSettings
from farwatch.edge.evidence.clips import Clip, Prelude
from farwatch.edge.evidence.labels import Label
from farwatch.edge.evidence.mask import MaskedFrame, WithheldError
from farwatch.edge.evidence.pictures import Photographer, snapshot, surroundings, to_jpeg
from farwatch.edge.evidence.privacy import Privacy
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.edge.protocol.events import EventMessage, Picture, PictureKind


class Shot(NamedTuple):
    """A picture that is yet to be encoded. It holds no frame, and any thread may finish it."""

    kind: PictureKind
    message: EventMessage
    encode: Callable[[], bytes]

    def picture(self) -> Picture:
        return Picture(self.message.event, self.message.frame, self.encode())


class EvidenceCollector:
    def __init__(self, privacy: Privacy) -> None:
        self._privacy, self._masked = privacy, privacy.keys
        self._updates = Counter[str]()
        self._prelude = Prelude()
        self._clips: dict[Clip, Label] = {}

    def collect(
        self,
        settings: EvidenceSettings,
        messages: Sequence[EventMessage],
        candidates: Sequence[Box],
        frame: Frame | None,
        now: float,
    ) -> list[Shot]:
        """Take every step in turn. Without a frame, or where pictures are withheld, open clips end as they are."""
        self._updates.update(message.event for message in messages if message.type == "update")
        for message in messages:
            if message.type == "end":
                del self._updates[message.event]
        if not (settings.pictures and self._privacy.keys <= self._masked):  # what was cut earlier shows too much
            self._prelude, self._clips = Prelude(), {}
        self._masked = self._privacy.keys
        if not settings.pictures:
            return []
        if frame is None:
            return self._finish([*self._clips])
        shots = self._finish([clip for clip in self._clips if clip.start.frame_size != (frame.width, frame.height)])
        try:
            shots += self._cut(settings, messages, candidates, self._privacy.masked(frame), now)
        except WithheldError:
            return shots + self._finish([*self._clips])
        return shots + self._finish([clip for clip in self._clips if clip.is_whole])

    def _cut(
        self,
        settings: EvidenceSettings,
        messages: Sequence[EventMessage],
        candidates: Sequence[Box],
        frame: MaskedFrame,
        now: float,
    ) -> list[Shot]:
        photographer, shots = Photographer(frame), []
        for clip in self._clips:
            clip.add(frame, now)
        for message in messages:
            box, updates = Box(*message.box), self._updates[message.event]
            if message.type == "start":
                kind: PictureKind = "snapshot"
                draw = partial(snapshot, photographer.view, photographer.crop(box), message)
                clip = Clip(message, frame, self._prelude, now)
                self._clips[clip] = self._label(message, clip.window)
            # Updates 1, 2, 4, 8 and so on: a few crops then span an event of any length.
            elif message.type == "update" and updates.bit_count() == 1 and updates.bit_length() <= settings.crops:
                kind, draw = "crop", partial(photographer.crop(box).copy)
            else:
                continue
            shots.append(
                Shot(kind, message, partial(_still, draw, self._label(message, surroundings(box, frame.size))))
            )
        self._prelude.add(frame, candidates, now)
        return shots

    def _finish(self, clips: list[Clip]) -> list[Shot]:
        return [Shot("clip", clip.start, partial(clip.encode, self._clips.pop(clip).text)) for clip in clips]

    def _label(self, message: EventMessage, close_up: Box) -> Label:
        assert message.frame_size
        rotation = self._privacy.tied.framing.rotation
        return Label(frame_size=message.frame_size, rotation=rotation, close_up=close_up, masked=self._masked)


def _still(draw: Callable[[], Pixels], label: Label) -> bytes:
    return label.on_jpeg(to_jpeg(draw()))
