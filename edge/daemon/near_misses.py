"""The near misses that `fleet why` is told of. They are all in memory, so that an idle card is left alone."""

import base64
import math
import time
from collections import deque
from dataclasses import dataclass

from farwatch.edge.events.finder import OBJECTIONS, Objection, Rejection, Standing
from farwatch.edge.evidence.pictures import Photographer, to_jpeg
from farwatch.edge.frame import Box, Pixels
from farwatch.edge.privacy.mask import MaskedFrame, WithheldError
from farwatch.edge.protocol.commands import NearMissReport
from farwatch.edge.system.threads import JobQueue

_SPELL_S, _MISSES_A_SPELL = 30.0, 3  # so that a windy hour cannot push out the night before it
_MOST_MISSES, _MOST_PICTURE_BYTES = 5000, 3 << 20
_PICTURE_PX, _PICTURE_QUALITY = 96, 70
_WORTH_ANOTHER_PICTURE = 1.2


@dataclass(slots=True, eq=False)
class _Miss:
    at: float
    objection: Objection
    score: float
    box: Box
    standing: Standing
    """Its track may yet become an event."""
    picture: Pixels | bytes | None = None

    @property
    def closeness(self) -> tuple[int, float]:
        return -list(OBJECTIONS).index(self.objection), self.score

    def encode(self) -> bytes | None:
        picture = self.picture
        if picture is not None and not isinstance(picture, bytes):
            picture = self.picture = to_jpeg(picture, _PICTURE_QUALITY)
        return picture


class NearMissRing:
    """The few tracks of each half minute that came closest to being an event. `add` belongs to the frame loop."""

    def __init__(self, jobs: JobQueue) -> None:
        self._jobs = jobs
        self.clear()

    def clear(self) -> None:
        self.since = time.monotonic()
        """Nothing from before this is left."""
        self._misses: deque[_Miss] = deque()
        self._spell: list[_Miss] = []
        self._last_spell: list[_Miss] = []
        self._spell_ends = -math.inf

    def add(self, rejections: list[Rejection], frame: MaskedFrame | None) -> None:
        """Call this for every frame. Without `frame`, no picture is taken."""
        if (now := time.monotonic()) >= self._spell_ends:
            self._end_spell(now)
        spell = [miss for miss in self._spell if not miss.standing.is_reported]
        for track, objection, box, standing in rejections:
            miss = _Miss(now, objection, float(track.detection.score), box, standing)
            rivals = [rival for rival in spell if rival.standing is standing] or spell[_MISSES_A_SPELL - 1 :]
            if not rivals or (miss.closeness[0], miss.score / _WORTH_ANOTHER_PICTURE) > rivals[0].closeness:
                spell = [miss, *(other for other in spell if other not in rivals)]
                spell.sort(key=lambda each: each.closeness, reverse=True)
        for miss in (miss for miss in spell if miss.at == now):
            miss.picture = _close_up(frame, miss.box)
        self._spell = spell

    def around(self, at: float, around_s: float) -> list[NearMissReport]:
        """Nearest in time first."""
        found = [
            miss
            for miss in dict.fromkeys([*self._misses, *self._last_spell, *self._spell])
            if abs(miss.at - at) <= around_s and not miss.standing.is_reported
        ]
        return [_told(miss, at) for miss in sorted(found, key=lambda miss: abs(miss.at - at))]

    def _end_spell(self, now: float) -> None:
        closed = [miss for miss in self._last_spell if not miss.standing.is_reported]
        self._last_spell, self._spell, self._spell_ends = self._spell, [], now + _SPELL_S
        if closed:
            self._misses.extend(closed)
            while len(self._misses) > _MOST_MISSES:
                self.since = self._misses.popleft().at
            self._jobs.put(self._shrink)

    def _shrink(self) -> None:
        """The oldest lose their pictures first."""
        size = 0
        for miss in reversed(list(self._misses)):
            if (size := size + len(miss.encode() or b"")) > _MOST_PICTURE_BYTES:
                miss.picture = None


def _close_up(frame: MaskedFrame | None, box: Box) -> Pixels | None:
    try:
        return Photographer(frame).crop(box, _PICTURE_PX) if frame else None
    except WithheldError:
        return None


def _told(miss: _Miss, at: float) -> NearMissReport:
    jpeg = miss.encode()
    return NearMissReport(
        offset_s=round(miss.at - at, 1),
        objection=miss.objection,
        reason=OBJECTIONS[miss.objection],
        box=miss.box,
        score=round(miss.score, 3),
        jpeg=base64.b64encode(jpeg).decode() if jpeg else None,
    )
