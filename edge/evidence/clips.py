"""A few seconds of close-up around an event's start. The eye finds a small target by its motion."""

import io
import math
from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import av
import cv2
import numpy as np

from farwatch.edge.evidence.pictures import fitted, resized, square_around
from farwatch.edge.frame import Box, Pixels
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.protocol.events import EventMessage

_BEFORE_S, _AFTER_S = 1.0, 2.0
_SPACING_S = 0.19  # five a second, with room for a camera's jitter
_LONGEST_SHOWN_S = 0.5  # so that a camera with a frame in 10 s still gives a short clip
_MOST_CANDIDATES = 4
_LEAST_WINDOW_PX, _LEAST_CANDIDATE_PX = 96, 160
_SHOWN_PX = 320
_MILLISECOND = Fraction(1, 1000)
_H264 = {"preset": "veryfast", "crf": "25", "maxrate": "110k", "bufsize": "150k", "profile": "main", "threads": "1"}


class Patch(NamedTuple):
    """A part of one frame, masked, at full resolution unless it is large."""

    time: float
    box: Box
    pixels: Pixels

    @classmethod
    def cut(cls, frame: MaskedFrame, box: Box, time: float) -> "Patch":
        return cls(time, box, frame.bgr(box, -(-box.size // _SHOWN_PX)))


class Prelude:
    """Keeps the last second around whatever may soon be an event, since whole frames would take too much memory."""

    def __init__(self) -> None:
        self._moments: deque[list[Patch]] = deque(maxlen=round(_BEFORE_S / _SPACING_S))
        self._previous_frame_at = 0.0

    def add(self, frame: MaskedFrame, candidates: Sequence[Box], now: float) -> None:
        self._previous_frame_at = now
        if candidates and (not self._moments or now - self._moments[-1][0].time >= _SPACING_S):
            sides = ((box, max(_LEAST_CANDIDATE_PX, 6 * box.size)) for box in candidates[:_MOST_CANDIDATES])
            self._moments.append([Patch.cut(frame, square_around(*side, frame.size), now) for side in sides])

    def before(self, window: Box, now: float) -> list[Patch]:
        """Of each moment, the patch that fills most of the window."""
        since = min(now - _BEFORE_S, self._previous_frame_at)  # a slow camera's last frame is older
        recent = [patches for patches in self._moments if patches[0].time >= since]
        best = (min(patches, key=lambda patch: patch.box.gap_to(window)) for patches in recent)
        return [patch for patch in best if patch.box.gap_to(window) < -window.size / 3]


class OpenClip:
    """Its window stays still, so that the target is all that moves in it."""

    def __init__(self, start: EventMessage, frame: MaskedFrame, prelude: Prelude, now: float) -> None:
        self.start, self.window = start, _window(start, frame.size)
        self._earlier, self._patches = prelude.before(self.window, now), [Patch.cut(frame, self.window, now)]

    @property
    def is_whole(self) -> bool:
        return self._patches[-1].time - self._patches[0].time >= _AFTER_S

    def add(self, frame: MaskedFrame, now: float) -> None:
        if now - self._patches[-1].time >= _SPACING_S:
            self._patches.append(Patch.cut(frame, self.window, now))

    def encode(self, comment: str) -> bytes:
        """H.264 in MP4, which phones and browsers play."""
        size = tuple(max(2, side & ~1) for side in fitted(self.window[2:], _SHOWN_PX))
        patches, file = [*self._earlier, *self._patches], io.BytesIO()
        shown_s = np.diff([patch.time for patch in patches], prepend=patches[0].time).clip(max=_LONGEST_SHOWN_S)
        with av.open(file, "w", format="mp4") as container:
            container.metadata["comment"] = comment
            stream = container.add_stream("libx264", round(1 / _SPACING_S), _H264)
            assert isinstance(stream, av.VideoStream)
            stream.width, stream.height = size
            stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _MILLISECOND
            for patch, seconds in zip(patches, shown_s.cumsum(), strict=True):
                picture = av.VideoFrame.from_ndarray(resized(self._in_window(patch), (size[0], size[1])), "bgr24")
                picture.pts, picture.time_base = round(1000 * seconds), _MILLISECOND
                container.mux(stream.encode(picture))
            container.mux(stream.encode())
        return file.getvalue()

    def _in_window(self, patch: Patch) -> Pixels:
        """What an earlier patch lacks of the window is taken from the frame of the start."""
        if patch.box == self.window:
            return patch.pixels
        ground = self._patches[0].pixels.copy()
        scale = ground.shape[1] / self.window.width
        zoom = scale * patch.box.width / patch.pixels.shape[1]
        left, top = scale * (patch.box.x - self.window.x), scale * (patch.box.y - self.window.y)
        move = np.array([[zoom, 0, left], [0, zoom, top]])
        cv2.warpAffine(patch.pixels, move, ground.shape[1::-1], ground, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)
        return ground


def _window(start: EventMessage, frame_size: tuple[int, int]) -> Box:
    """Holds the whole way that the target will go, if it keeps its course."""
    box = Box(*start.box)
    travel = np.subtract(start.path[-1], start.path[0]) if start.path else np.zeros(2)
    velocity = travel / max(start.duration_s, _SPACING_S)
    side = max(
        _LEAST_WINDOW_PX, 3 * box.size, math.ceil(1.2 * np.abs(velocity).max() * (_BEFORE_S + _AFTER_S)) + box.size
    )
    ahead_x, ahead_y = (velocity * (_AFTER_S - _BEFORE_S) / 2).astype(int).tolist()
    return square_around(box._replace(x=box.x + ahead_x, y=box.y + ahead_y), side, frame_size)
