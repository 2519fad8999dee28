"""Chooses which frames give pictures, and cuts out their pixels. Drawing and encoding can then wait."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from farwatch.edge.config.watch import EvidenceSettings
from farwatch.edge.evidence.clips import OpenClip, Prelude
from farwatch.edge.evidence.labels import PictureLabel
from farwatch.edge.evidence.pictures import Photographer, close_up_window, snapshot, surroundings, to_jpeg
from farwatch.edge.frame import Box, Frame, Pixels
from farwatch.edge.privacy.mask import MaskedFrame, WithheldError
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.protocol.events import EventMessage, EventPicture, PictureKind

_FIRST_CLOSE_UPS = 3
_NEARER = 1.5  # after the first few, another is worth its bytes only if the target has grown by so much
_LEAST_TELLING_PX = 20  # growth below this size would spend the close-ups before anything can be made out
_CLOSE_UP_QUALITY = 90


class Shot(NamedTuple):
    """A picture that is yet to be encoded. It holds no frame, and any thread may finish it."""

    kind: PictureKind
    message: EventMessage
    encode: Callable[[], bytes]

    def picture(self) -> EventPicture:
        return EventPicture(self.message.event, self.message.frame, self.encode())


class EvidenceCollector:
    def __init__(self, privacy: Privacy) -> None:
        self._privacy, self._masked = privacy, privacy.keys
        self._close_up_sizes: dict[str, list[int]] = {}
        """For each open event, how large the target was in each of its close-ups."""
        self._prelude = Prelude()
        self._clips: dict[OpenClip, PictureLabel] = {}

    def collect(
        self,
        settings: EvidenceSettings,
        messages: Sequence[EventMessage],
        candidates: Sequence[Box],
        frame: Frame | None,
        now: float,
    ) -> list[Shot]:
        """Take every step in turn. Without a frame, or where pictures are withheld, open clips end as they are."""
        for message in messages:
            if message.type == "end":
                self._close_up_sizes.pop(message.event, None)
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
            box = Box(*message.box)
            if self._wants_close_up(message, settings.crops):  # first, since a label waits for it
                window = close_up_window(box, frame.size)
                pixels = photographer.close_up(window)
                shots.append(Shot("crop", message, partial(_close_up, pixels, self._label(message, window))))
            if message.type == "start" or message.confirms:
                draw = partial(snapshot, photographer.view, photographer.crop(box), message)
                label = self._label(message, surroundings(box, frame.size))
                shots.append(Shot("snapshot", message, partial(_snapshot, draw, label)))
            if message.type == "start":
                clip = OpenClip(message, frame, self._prelude, now)
                self._clips[clip] = self._label(message, clip.window)
        self._prelude.add(frame, candidates, now)
        return shots

    def _wants_close_up(self, message: EventMessage, most: int) -> bool:
        if message.type == "end" or most == 0:
            return False
        sizes = self._close_up_sizes.setdefault(message.event, [])
        size = max(Box(*message.box).size, _LEAST_TELLING_PX)
        tells_more = len(sizes) < _FIRST_CLOSE_UPS or size >= _NEARER * max(sizes)
        if message.confirms or (tells_more and len(sizes) < most):
            sizes.append(size)
            return True
        return False

    def _finish(self, clips: list[OpenClip]) -> list[Shot]:
        shots = []
        for clip in clips:
            label = self._clips.pop(clip)
            label = label.model_copy(update={"masked": label.masked & self._masked})  # a zone may have gone meanwhile
            shots.append(Shot("clip", clip.start, partial(clip.encode, label.text)))
        return shots

    def _label(self, message: EventMessage, close_up: Box) -> PictureLabel:
        assert message.frame_size
        rotation = self._privacy.tied.framing.rotation
        return PictureLabel(frame_size=message.frame_size, rotation=rotation, close_up=close_up, masked=self._masked)


def _close_up(pixels: Pixels, label: PictureLabel) -> bytes:
    return label.on_jpeg(to_jpeg(pixels, _CLOSE_UP_QUALITY))


def _snapshot(draw: Callable[[], Pixels], label: PictureLabel) -> bytes:
    return label.on_jpeg(to_jpeg(draw()))
