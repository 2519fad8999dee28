"""The tracks that never became events, and why."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from farwatch.edge.events.confirm import Objection
from farwatch.edge.events.sightings import Sighting
from farwatch.edge.events.tracks import Track
from farwatch.edge.evidence.mask import WithheldError
from farwatch.edge.evidence.pictures import Photographer, to_jpeg
from farwatch.edge.frame import Box
from farwatch.edge.pipeline import Step

LISTED_PER_OBJECTION = 24
_ORDER: tuple[Objection, ...] = get_args(Objection)
_CROP_PX = 168


@dataclass(frozen=True)
class NearMiss:
    objection: Objection
    frame: int
    seconds: float
    sighting: Sighting
    travel_px: float
    crop: bytes | None


class NearMisses:
    """Counts every one, and keeps the strongest few for each objection, each as it was when it came closest."""

    def __init__(self) -> None:
        self.counts: Counter[Objection] = Counter()
        self.listed: dict[Objection, list[NearMiss]] = {objection: [] for objection in reversed(_ORDER)}
        self._pending: dict[Track, NearMiss] = {}

    def add(self, step: Step, seconds: float, photographer: Photographer | None) -> None:
        for track, objection in step.rejections:
            known, strength = self._pending.get(track), track.sighting.strength
            if known is None or (_ORDER.index(objection), strength) > _closeness(known):
                rivals = self.listed[objection][LISTED_PER_OBJECTION - 1 :]
                listable = not rivals or strength > rivals[0].sighting.strength
                crop = _crop(photographer, track.sighting.box) if photographer and listable else None
                self._pending[track] = NearMiss(objection, step.frame, seconds, track.sighting, track.travel_px, crop)

    def settle(self, now: float | None = None) -> None:
        """Close the cases of the tracks that are lost by `now`, or of all."""
        for track in [track for track in self._pending if now is None or track.is_lost(now)]:
            miss = self._pending.pop(track)
            if not track.reported:
                self.counts[miss.objection] += 1
                strongest = sorted([*self.listed[miss.objection], miss], key=_closeness, reverse=True)
                self.listed[miss.objection] = strongest[:LISTED_PER_OBJECTION]


def _crop(photographer: Photographer, box: Box) -> bytes | None:
    try:
        return to_jpeg(photographer.crop(box, _CROP_PX))
    except WithheldError:
        return None


def _closeness(miss: NearMiss) -> tuple[int, float]:
    return _ORDER.index(miss.objection), miss.sighting.strength
