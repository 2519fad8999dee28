"""The tracks that never became events, and why."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from farwatch.edge.events.finder import Objection, Standing
from farwatch.edge.events.tracks import Track
from farwatch.edge.evidence.pictures import Photographer, outline, surroundings, to_jpeg
from farwatch.edge.frame import Box
from farwatch.edge.pipeline import Step
from farwatch.edge.privacy.mask import MaskedFrame, WithheldError

LISTED_PER_OBJECTION = 24
_ORDER: tuple[Objection, ...] = tuple(each for each in get_args(Objection) if each != "possible")  # those are events
_CROP_PX = 168
_CLEAR_PX = 4  # between a box and its outline
_GONE_S = 60.0  # a track is never marked as lost if the detector begins a new scene


@dataclass(frozen=True)
class NearMiss:
    objection: Objection
    frame: int
    seconds: float
    box: Box
    score: float
    travel_px: float
    crop: bytes | None


class NearMisses:
    """Counts every one, and keeps the strongest few for each objection, each as it was when it came closest."""

    def __init__(self) -> None:
        self.counts: Counter[Objection] = Counter()
        self.listed: dict[Objection, list[NearMiss]] = {objection: [] for objection in reversed(_ORDER)}
        self._pending: dict[Track, NearMiss] = {}
        self._standings: dict[Track, Standing] = {}

    def add(self, step: Step, seconds: float, frame: MaskedFrame | None) -> None:
        for track, objection, box, standing in (each for each in step.rejections if each.objection in _ORDER):
            self._standings[track] = standing
            known, score = self._pending.get(track), track.detection.score
            if known is None or (_ORDER.index(objection), score) > _closeness(known):
                rivals = self.listed[objection][LISTED_PER_OBJECTION - 1 :]
                listable = not rivals or score > rivals[0].score
                crop = _crop(frame, box) if frame and listable else None
                self._pending[track] = NearMiss(objection, step.frame, seconds, box, score, track.travel_px, crop)

    def settle(self, now: float | None = None) -> None:
        """Close the cases of the tracks that are lost by `now`, or of all."""
        for track in [
            track for track in self._pending if now is None or track.is_lost or now - track.seen_at > _GONE_S
        ]:
            miss = self._pending.pop(track)
            if not self._standings.pop(track).is_reported:
                self.counts[miss.objection] += 1
                strongest = sorted([*self.listed[miss.objection], miss], key=_closeness, reverse=True)
                self.listed[miss.objection] = strongest[:LISTED_PER_OBJECTION]


def _crop(frame: MaskedFrame, box: Box) -> bytes | None:
    try:
        crop, around = Photographer(frame).crop(box, _CROP_PX), surroundings(box, frame.size)
    except WithheldError:
        return None
    scale = crop.shape[1] / around.width
    x, y, width, height = (round(scale * side) for side in (box.x - around.x, box.y - around.y, box.width, box.height))
    outline(crop, Box(x - _CLEAR_PX, y - _CLEAR_PX, width + 2 * _CLEAR_PX, height + 2 * _CLEAR_PX))
    return to_jpeg(crop)


def _closeness(miss: NearMiss) -> tuple[int, float]:
    return _ORDER.index(miss.objection), miss.score
