"""What the judge is told of a track: its last few seconds, the crowd around it, its whole life, and the view.

Every feature is of the order of 1. Sums, counts and lengths are capped where the training clips end.
"""

import math
from typing import Any

import numpy as np

from farwatch.kernels.detections import LEAST_LOGIT, Numbers, Records, size_of
from farwatch.kernels.history import Indices
from farwatch.kernels.jit import inline, kernel_without_allocation
from farwatch.kernels.network import Floats
from farwatch.kernels.tracking import SIGHTING, TRACK, length_of

PAST_DETECTION = np.dtype(
    [("place", np.complex128)]
    + [(name, np.float64) for name in ("logit", "surprise", "zoom")]
    + [(name, np.int64) for name in ("track", "round", "is_first")]
)

CROWD_RADII_PX, CROWD_KINDS = (32, 96, 288), 4  # beyond the last, a tree in one corner deafens nothing
CROWD, LIFE, VIEW, RIVALS, FEATURES = 21, 34, 50, 58, 61
"""Where each part begins, and how many there are in all."""
USUAL_SURPRISE = VIEW - 1

_RIVALS_PX, _NEARLY_AS_SURPRISING = 400, 0.25  # rivals lie further off than any of the crowd
_KEPT_A_ROUND = 0.96
_WEIGHTS = np.append(_KEPT_A_ROUND ** np.arange(300), 0)  # of a past detection, by its age in rounds


@inline
def _put(features: Any, first: int, values: Any) -> None:
    for index in range(len(values)):
        features[first + index] = values[index]


@inline
def _squashed(length_px: float, zoom: float) -> float:
    return math.log1p(length_px / zoom) / 2


@inline
def _course(track: Any) -> tuple[float, ...]:
    zoom, stride_px = track.zoom, length_of(track.velocity) * track.gap_s
    return (
        track.logit / 4,
        track.before / 4,
        track.lately / 4,
        track.usually / 4,
        track.best / 4,
        track.fading_sum / 20,
        _squashed(min(track.travel_px, 200 * zoom), zoom),
        _squashed(size_of(track.extent), zoom),
        _squashed(stride_px, zoom),
        _squashed(track.stray_px, zoom),
        _squashed(track.usual_stray_px, zoom),
        _squashed(track.usual_misstep_px, zoom),
        math.log(min(track.detections, 30)) / 2,
        1 / track.detections,
        track.detections / track.rounds,
        math.log(track.gap_rounds),
        math.log(min(max(track.gap_s / track.gap_rounds, 0.15), 3.0)) / 2,
        track.travel_px / (track.length_px + 4 * zoom),
        track.usual_stray_px / (stride_px + 2 * zoom),
        track.unlikeness,
        math.asinh(track.shade / 30),
    )


@inline
def _life(track: Any) -> tuple[float, ...]:
    """Evidence that goes on adding up. A walker keeps a course and a shape for longer than any gust does."""
    zoom = track.zoom
    return (
        min(math.log2(zoom) / 2, 2.0),
        math.log(track.extent.real / track.extent.imag),
        math.asinh(min(track.sum, 500.0) / 8) / 2,
        2 * track.first_shade / (track.deepest_shade + 5),  # dust swells into sight, and a walker does not
        track.sum_in_favour / track.detections / 4,
        math.log(min(track.detections, 100)) / 3,
        math.log1p(min(track.seen_at - track.first_seen_at, 30.0)) / 2,
        math.log1p(min(track.travel_px / size_of(track.extent), 30.0)) / 2,
        length_of(track.usual_stride) / (track.usual_stride_px + 0.2 * zoom),
        length_of(track.usual_step) / (track.usual_step_px + 0.2 * zoom),
        track.usual_swerve_px / (track.usual_stride_px + zoom),
        _squashed(length_of(track.usual_stride), zoom),
        3 * track.usual_growth,
        3 * track.usual_fading,
        track.surprise,
        track.usual_surprise,
    )


@kernel_without_allocation
def describe(tracks: Records, slots: Indices, view: Numbers, features: Floats) -> None:
    """Fill all but the crowd and the rivals. `view` ends with the usual log size and logit of likely detections.

    The last two features of the view say how far a track stands out from those, as a walker does in snow.
    """
    for row in range(slots.size):
        track: Any = tracks[slots[row]]
        _put(features[row], 0, _course(track))
        _put(features[row], LIFE, _life(track))
        _put(features[row], VIEW, view[:-2])
        features[row, RIVALS - 2] = math.log1p(size_of(track.extent)) - view[-2]
        features[row, RIVALS - 1] = (track.lately - view[-1]) / 2


@kernel_without_allocation
def remember(tracks: Records, sightings: Records, round_: int, past: Records, count: int) -> int:
    """Add what looked like a target to the ring `past`, which has had `count` so far. Return the new count."""
    for sighting in sightings:
        track: Any = tracks[sighting.slot]
        if track.logit > LEAST_LOGIT:
            record: Any = past[count % past.size]
            record.place, record.logit, record.surprise, record.zoom = (
                track.place,
                track.logit,
                track.surprise,
                track.zoom,
            )
            record.track, record.round, record.is_first = track.number, round_, track.detections == 1
            count += 1
    return count


@inline
def _join_crowd(counts: Any, other: Any, apart_px: float, weight: float) -> None:
    for radius in range(len(CROWD_RADII_PX)):
        if apart_px <= CROWD_RADII_PX[radius]:
            counts[CROWD_KINDS * radius + (other.logit > -1) + (other.logit > 2)] += weight
            counts[CROWD_KINDS * radius + 3] += weight * (other.is_first and other.logit > -1)


@kernel_without_allocation
def count_crowds(tracks: Records, slots: Indices, round_: int, past: Records, count: int, features: Floats) -> None:
    """Fill in the crowd and the rivals. One drop on the glass could be a person, and fifty cannot.

    The crowd is how often other tracks had each kind of detection at this zoom within each radius, and how well that is
    known. The kinds are faint, doubtful, sure, and the first of a track. The rivals say whether much else has been as
    surprising. Every leaf of a gust is, and no ghost of a change of light.
    """
    forgotten = past[count % past.size]["round"] - 1 if count > past.size else 0
    memory = 1 - _KEPT_A_ROUND ** (round_ - forgotten)
    for row in range(slots.size):
        track: Any = tracks[slots[row]]
        counts, usual = features[row, CROWD : LIFE - 1], track.usual_surprise
        for index in range(counts.size):
            counts[index] = 0
        rivals = surprises = weights = 0.0
        for other in past[:count]:
            apart_px = length_of(other.place - track.place)
            if other.track == track.number or apart_px >= _RIVALS_PX * track.zoom:
                continue
            weight = _WEIGHTS[min(round_ - other.round, _WEIGHTS.size - 1)]
            if other.zoom == track.zoom:
                _join_crowd(counts, other, apart_px / track.zoom, weight)
            if apart_px > size_of(track.extent):
                rivals += weight * (other.surprise > usual - _NEARLY_AS_SURPRISING)
                surprises, weights = surprises + weight * other.surprise, weights + weight
        for index in range(counts.size):
            counts[index] = math.log1p(counts[index] / memory) / 2
        features[row, LIFE - 1] = min(memory, 0.85)
        standing = math.log1p(3 * rivals / memory) / 2, usual - surprises / (weights + 1), 3 * max(usual - 1, 0.0)
        _put(features[row], RIVALS, standing)


def compile_all() -> None:
    tracks, past, slots = np.empty(0, TRACK), np.zeros(1, PAST_DETECTION), np.empty(0, np.intp)
    features = np.empty((0, FEATURES), np.float32)
    describe(tracks, slots, np.empty(0), features)
    remember(tracks, np.empty(0, SIGHTING), 0, past, 0)
    count_crowds(tracks, slots, 0, past, 0, features)
