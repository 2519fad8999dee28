"""What else has been stirring. Leaves, waves and rain make so many brief tracks that a few line up by chance."""

from collections.abc import Iterable, Sequence

import numpy as np

from farwatch.edge.events.tracks import Track

_REMEMBERED, _REMEMBERED_S = 4096, 30.0
_NEAR_PX = 160
_ALIKE_STRENGTH, _ALIKE_SIZE = 1 / 4, 1 / 3
_LOOKALIKES = 3
_OWN_PX = 12

_FLAKES, _FLAKE_PX, _FALL_PX_PER_S = 4, 64, 50.0
_FALL_ANGLE, _FALL_SPREAD = np.radians(50), np.radians(20)
_FALL_S = 2.0

_STRAY = np.dtype([("time", float), ("position", complex), ("strength", float), ("size", float), ("velocity", complex)])


def _describe(track: Track) -> tuple[float, complex, float, float, complex]:
    sighting, velocity = track.sighting, track.velocity if len(track.history) > 2 else 0
    return track.seen_at, sighting.position, track.history["strength"].max(), sighting.box.size, velocity


class Clutter:
    """Remembers the strays: tracks that faded without becoming events."""

    def __init__(self) -> None:
        self._strays = np.zeros(_REMEMBERED, _STRAY)
        self._count = 0

    def observe(self, tracks: Iterable[Track]) -> None:
        for track in tracks:
            if track.missed_frames == 1 and not track.reported and not track.strayed:
                self._strays[self._count % _REMEMBERED], track.strayed = _describe(track), True
                self._count += 1

    def hides(self, track: Track, strength: float) -> bool:
        """Whether several strays nearby were much like this track. The pieces that it shed itself do not count."""
        sighting, strays = track.sighting, self._recent(track.seen_at - _REMEMBERED_S)
        alike = (strays["strength"] >= _ALIKE_STRENGTH * strength) & (strays["size"] >= _ALIKE_SIZE * sighting.box.size)
        strays = strays[alike & (np.abs(strays["position"] - sighting.position) <= _NEAR_PX)]
        if len(strays) < _LOOKALIKES:
            return False
        course = track.history[::-1]
        then = np.interp(strays["time"], course["time"], course["position"], left=np.inf)
        return np.count_nonzero(np.abs(strays["position"] - then) > _OWN_PX + sighting.box.size) >= _LOOKALIKES

    def is_snow(self, track: Track, velocity: complex, tracks: Sequence[Track]) -> bool:
        """Whether it is one of several small things that are falling fast, and the same way."""
        if not _is_falling(velocity, track.sighting.box.size):
            return False
        live = np.array([_describe(t) for t in tracks if not (t is track or t.strayed or t.reported)], _STRAY)
        others = np.concatenate([live, self._recent(track.seen_at - _FALL_S)])
        alike = np.abs(np.angle(others["velocity"] / velocity)) <= _FALL_SPREAD
        return np.count_nonzero(alike & _is_falling(others["velocity"], others["size"])) >= _FLAKES

    def _recent(self, since: float) -> np.ndarray:
        strays = self._strays[: self._count]
        return strays[strays["time"] >= since]


def _is_falling(velocity: complex | np.ndarray, size: float | np.ndarray) -> np.ndarray:
    downwards = np.abs(np.angle(velocity / 1j)) <= _FALL_ANGLE
    return np.asarray(downwards & (np.abs(velocity) >= _FALL_PX_PER_S) & (size <= _FLAKE_PX))
