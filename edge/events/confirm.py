"""The rules by which a track earns an event. What separates targets from nuisances is tuned here.

A target has a *run*: some stretch of its track, up to now, in which it moved at a fairly steady velocity. Stretches
of every length are tried, so a quick bird passes on its last half second and a slow aircraft on its last ten.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.events import EventSettings
from farwatch.edge.config.zones import Zone
from farwatch.edge.events.place import Locator
from farwatch.edge.events.tracks import Track
from farwatch.edge.system.clock import WallTime

Objection = Literal["travel", "score", "size", "schedule", "zone", "light", "clutter", "disarmed", "flood"]
"""Why a track is no event, in the order of asking."""

RUN_PX = 6.0  # the centre of a patch that stays put wanders by less
_RUN_SHARE_OF_SIZE = 0.3  # and that of a large patch wanders more
_LONGEST_STRIDE_SHARE = 0.6  # of the run; a clock's digits hand over in one jump
_SIZE_FRAMES = 5
_UNBROKEN_S, _UNBROKEN_FRAMES, _UNBROKEN_PX = 1.4, 7, 20.0
_UNBROKEN_DASH_PX = 64.0  # a bird may be gone sooner
_UNBROKEN_SHARE = 0.8  # of its frames are over the threshold
_UNBROKEN_SCATTER_PX = 3.0  # and an eighth of the target's size


class Run(NamedTuple):
    velocity: complex
    recent_position: complex
    """Where the shortest run began."""
    strengths: NDArray[np.float64]
    """Of each sighting in the longest run."""
    is_unbroken: bool
    """Whether some run is too long, straight and unfailing to be a chance alignment of clutter."""


def find_run(track: Track, rules: EventSettings, least_px: float = RUN_PX, faint: float = 1.0) -> Run | None:
    """Fit a straight line to each stretch that ends now. With a `least_px` of 0, staying in place is a run too."""
    if len(track.history) < rules.min_frames or track.travel_px < least_px / 2:
        return None
    recent = np.count_nonzero(track.history["time"] >= track.seen_at - rules.still_s)
    history = track.history[: max(recent, 2 * rules.min_frames)]
    ages, offsets = track.seen_at - history["time"], track.sighting.position - history["position"]
    frames, size = np.arange(1, len(history) + 1), track.sighting.box.size

    # Element n of each array describes the latest n + 1 sightings.
    age_sums, offset_sums = ages.cumsum(), offsets.cumsum()
    age_spread = (ages * ages).cumsum() - age_sums * age_sums / frames
    offset_spread = (np.abs(offsets) ** 2).cumsum() - np.abs(offset_sums) ** 2 / frames
    velocities = ((ages * offsets).cumsum() - age_sums * offset_sums / frames) / np.maximum(age_spread, 1e-12)
    speeds = np.abs(velocities)
    distances, explained = speeds * ages, speeds * speeds * age_spread

    runs = (frames >= rules.min_frames) & (ages >= rules.min_duration_s - 1e-6)
    if least_px:
        runs &= distances >= max(least_px, _RUN_SHARE_OF_SIZE * size) - 1e-6
        runs &= explained >= rules.min_steadiness * offset_spread - 1e-6
        if not runs.any():
            return None
        runs &= _advances(history["box"], velocities) >= least_px / 2 * speeds
        if rules.min_frames > 2:
            strides = np.abs(offsets[1:] - offsets[:-1])
            runs[1:] &= np.maximum.accumulate(strides) <= _LONGEST_STRIDE_SHARE * distances[1:]
    (found,) = runs.nonzero()
    if not found.size:
        return None

    lasting = (ages >= _UNBROKEN_S) & (distances >= min(_UNBROKEN_PX, 4 * least_px))
    unbroken = runs & (frames >= _UNBROKEN_FRAMES) & (lasting | (distances >= _UNBROKEN_DASH_PX + size))
    missed = history["misses"][0] - history["misses"]
    unbroken &= (history["strength"] > faint).cumsum() >= _UNBROKEN_SHARE * (frames + missed)
    unbroken &= offset_spread - explained <= frames * (_UNBROKEN_SCATTER_PX + size / 8) ** 2
    longest, shortest = found[-1], found[0]
    strengths = history["strength"][: longest + 1]
    return Run(complex(velocities[longest]), complex(history["position"][shortest]), strengths, bool(unbroken.any()))


def _advances(boxes: NDArray[np.int64], velocities: NDArray[np.complex128]) -> NDArray[np.float64]:
    """How far the leading corner has come, times the speed. A patch that fades from one end only seems to move."""
    directions = np.stack([velocities.real, velocities.imag], axis=1)
    moved = boxes[0] - boxes
    return np.asarray(((moved[:, :2] + moved[:, 2:] * (directions > 0)) * directions).sum(axis=1))


def judge(
    track: Track, rules: EventSettings, zone: Zone, wall: WallTime, faint: float, locator: Locator
) -> Run | Objection | None:
    """Return the run that earns an event, or the objection, or None for a track too slight to be worth a word.

    `faint` is the strength that is enough on an unbroken run.
    """
    least_travel = rules.min_travel_px if zone.min_travel_px is None else zone.min_travel_px
    if track.reported:
        least_travel = max(least_travel, RUN_PX)  # or what stays surprising for ever would be one event after another
    run = find_run(track, rules, min(least_travel, RUN_PX), faint)
    if run is None or track.travel_px < least_travel:
        lasting = track.seen_at - track.first_seen_at >= rules.min_duration_s
        return "travel" if lasting and np.count_nonzero(track.history["strength"] > 1) >= rules.min_frames else None
    is_strong = run.strengths[0] > 1 and np.count_nonzero(run.strengths > 1) >= rules.min_frames
    if not is_strong and not (run.strengths[0] > faint and run.is_unbroken and least_travel):
        return "score"
    sizes = sorted(track.history["size"][:_SIZE_FRAMES])
    size = sizes[len(sizes) // 2]
    if not (
        zone.min_size_px <= size <= (zone.max_size_px or np.inf) and locator.allows(zone, track.sighting.box, size)
    ):
        return "size"
    if wall.trusted and not zone.is_armed(wall.time):  # an alert at the wrong hour is better than none
        return "schedule"
    return run
