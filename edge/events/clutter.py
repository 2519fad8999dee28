"""What else has been stirring. Leaves, waves and rain make so many brief tracks that a few line up by chance."""

from collections.abc import Iterable, Sequence

import numpy as np

from farwatch.edge.events.tracks import Track

_REMEMBERED, _REMEMBERED_S = 4096, 30.0
_LOOKALIKES, _NEAR_PX, _ALIKE_STRENGTH = 3, 160, 1 / 4
_RESTLESS, _CLOSE_PX = 6, 64
_OWN_PX = 12

_FLAKES, _FLAKE_PX, _FALL_PX_PER_S = 3, 96, 50.0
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
        self._count, self._snowed_at = 0, -np.inf

    def observe(self, tracks: Iterable[Track]) -> None:
        for track in tracks:
            if track.missed_frames == 1 and not track.reported and not track.strayed:
                self._strays[self._count % _REMEMBERED], track.strayed = _describe(track), True
                self._count += 1

    def surrounds(self, track: Track, strength: float) -> bool:
        """Whether a few strays nearby were as strong as this track, or many of any strength were close by."""
        sighting, strays = track.sighting, self._recent(track.seen_at - _REMEMBERED_S)
        strays = strays[np.abs(strays["position"] - sighting.position) <= _NEAR_PX]
        if len(strays) < _LOOKALIKES:
            return False
        course = track.history[::-1]
        then = np.interp(strays["time"], course["time"], course["position"], left=np.inf)
        strays = strays[np.abs(strays["position"] - then) > _OWN_PX + sighting.box.size]  # not pieces of itself
        alike = np.count_nonzero(strays["strength"] >= _ALIKE_STRENGTH * strength)
        close = np.count_nonzero(np.abs(strays["position"] - sighting.position) <= _CLOSE_PX + sighting.box.size / 2)
        return bool(alike >= _LOOKALIKES or close >= _RESTLESS)

    def is_snow(self, track: Track, velocity: complex, tracks: Sequence[Track]) -> bool:
        """Whether it is one of several small things that are falling fast, and the same way."""
        if not _is_falling(velocity, track.sighting.box.size):
            return False
        live = np.array([_describe(t) for t in tracks if not (t is track or t.strayed or t.reported)], _STRAY)
        others = np.concatenate([live, self._recent(track.seen_at - _FALL_S)])
        alike = np.abs(np.angle(others["velocity"] / velocity)) <= _FALL_SPREAD
        if np.count_nonzero(alike & _is_falling(others["velocity"], others["size"])) >= _FLAKES:
            self._snowed_at = track.seen_at
        return self.is_snowing(track.seen_at)

    def is_snowing(self, now: float) -> bool:
        return now - self._snowed_at <= _FALL_S

    def _recent(self, since: float) -> np.ndarray:
        strays = self._strays[: self._count]
        return strays[strays["time"] >= since]


def _is_falling(velocity: complex | np.ndarray, size: float | np.ndarray) -> np.ndarray:
    downwards = np.abs(np.angle(velocity / 1j)) <= _FALL_ANGLE
    return np.asarray(downwards & (np.abs(velocity) >= _FALL_PX_PER_S) & (size <= _FLAKE_PX))
