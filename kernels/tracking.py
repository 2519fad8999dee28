"""From the network's outputs to detections, and what joins those from round to round.

A round has a few dozen of each, for which NumPy's calls would cost ten times as much as the arithmetic. Places are
x + yj in source pixels.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.history import Places
from farwatch.kernels.jit import anywhere, inline, kernel, kernel_without_allocation
from farwatch.kernels.network import Floats

Records = NDArray[np.void]
Numbers = NDArray[np.float64]

DETECTION = np.dtype(
    [(name, np.complex128) for name in ("place", "extent", "step")]
    + [(name, np.float64) for name in ("logit", "shade", "score")]
    + [(name, np.intp) for name in ("zoom", "look")]
)
TRACK = np.dtype(
    [(name, np.complex128) for name in ("place", "expected")]
    + [(name, np.float64) for name in ("size", "shade", "lately", "detections", "missed_rounds")]
)
PAST_DETECTION = np.dtype(
    [("place", np.complex128), ("logit", np.float64)]
    + [(name, np.intp) for name in ("zoom", "track", "round", "is_first")]
)

LEAST_LOGIT, LIKELY_LOGIT, SURE_LOGIT = -2.0, -1.5, 8.0
UNIT_PX = 4.0
"""The network gives a length as asinh(pixels / this)."""
SMALLEST_PX, LARGEST_PX = 9, 64
"""A look speaks for things of these sizes in its own picture. The first zoom has no least, and the last no most."""
CROWD_RADII_PX, CROWD_KINDS = (32, 96, 288), 4  # beyond the last, a tree in one corner deafens nothing

_SAME_PX = 3
_PART_SHARE, _PART_LEAD = 0.5, 4.0  # a part has at most this share of its whole's size, and this much more logit
_SLACK_PX, _JUMP_PX, _JUMP_SIZES = 8.0, 110.0, 3.0
_DART_PX, _DART_RIVALS = 420.0, 4  # with so few rivals, a bird may have come this far since the round before


@anywhere
def capped(logit: float) -> float:
    return min(max(logit, -SURE_LOGIT), SURE_LOGIT)


@anywhere
def unlikeness(size: float, shade: float, other_size: float, other_shade: float) -> float:
    """0 for the same looks, and about 1 for three times the size or the opposite shade."""
    by_size = 2 * abs(size - other_size) / (size + other_size + 4)
    return by_size + abs(shade - other_shade) / (abs(shade) + abs(other_shade) + 20)


@inline
def _size(extent: complex) -> float:
    return max(extent.real, extent.imag)


@inline
def _length(output: float) -> float:
    return UNIT_PX * math.sinh(min(max(np.float64(output), -5.0), 5.0))


@kernel_without_allocation
def read_looks(
    peaks: tuple[Places, Numbers, NDArray[np.intp]],
    outputs: Floats,
    shades: Floats,
    last_zoom: int,
    plain_score: float,
    found: Records,
) -> int:
    """Fill `found` with the looks that may hold a target or score over `plain_score`, and return how many."""
    places, scores, zooms = peaks
    count = 0
    for look in range(places.size):
        own, zoom = outputs[look], zooms[look]
        logit: float = np.float64(own[0])
        extent = complex(max(_length(own[3]), 2.0), max(_length(own[4]), 2.0))
        if (_size(extent) < SMALLEST_PX and zoom > 1) or (_size(extent) > LARGEST_PX and zoom < last_zoom):
            logit = min(logit, LEAST_LOGIT)
        if logit > LEAST_LOGIT or (zoom == 1 and scores[look] > plain_score):
            row: Any = found[count]
            # Where there is no target, the way to its middle means nothing.
            offset = complex(_length(own[1]), _length(own[2])) if logit > LEAST_LOGIT else 0j
            row.place, row.extent = places[look] + zoom * offset, zoom * extent
            row.step = zoom * complex(_length(own[5]), _length(own[6]))
            row.logit, row.shade, row.score, row.zoom, row.look = logit, shades[look], scores[look], zoom, look
            count += 1
    return count


@inline
def _covers(whole: Any, other: Any) -> bool:
    apart, reach = whole.place - other.place, whole.extent / 2
    return bool(abs(apart.real) <= reach.real + _SAME_PX and abs(apart.imag) <= reach.imag + _SAME_PX)


@inline
def _dwarfs(whole: Any, other: Any) -> bool:
    return _PART_SHARE * _size(whole.extent) > _size(other.extent)


@kernel
def group(looks: Records) -> NDArray[np.bool_]:
    """Mark one look for each thing, and give it the thing's highest score. The looks come likeliest first.

    Each that is still free begins a thing, with the free ones that it covers. A leg can look more like a target than
    its owner does, so the parts of a likely whole wait until last.
    """
    is_part, is_taken, is_first = np.zeros((3, looks.size), np.bool_)
    for index in range(looks.size):
        part: Any = looks[index]
        for whole in looks:
            if whole.logit > max(part.logit - _PART_LEAD, 0) and _dwarfs(whole, part) and _covers(whole, part):
                is_part[index] = True
    for turn in range(2 * looks.size):
        index = turn % looks.size
        if is_taken[index] or is_part[index] != (turn >= looks.size):
            continue
        first: Any = looks[index]
        is_first[index] = True
        for other in range(looks.size):
            part = looks[other]
            if not is_taken[other] and _covers(first, part) and (part.logit <= LEAST_LOGIT or not _dwarfs(part, first)):
                is_taken[other], first.score = True, max(first.score, part.score)
    return is_first


@kernel_without_allocation
def pairing_costs(tracks: Records, detections: Records, is_slow: bool, costs: Numbers) -> None:
    """Fill tracks × detections, with infinity where one cannot continue the other."""
    rivals = 0
    for detection in detections:
        rivals += detection.logit > LIKELY_LOGIT
    for row in range(tracks.size):
        track: Any = tracks[row]
        is_new, rounds = track.detections == 1, track.missed_rounds
        jump_px = _DART_PX if is_new and rounds == 1 and rivals <= _DART_RIVALS else _JUMP_PX
        way_px = abs(track.expected - track.place)
        for column in range(detections.size):
            seen: Any = detections[column]
            size, logit, stray = _size(seen.extent), capped(seen.logit), abs(seen.place - track.expected)
            unlike = unlikeness(track.size, track.shade, size, seen.shade)
            # It is where the track was heading, or the network says that it came from where the track was.
            cost = min(stray, abs(seen.place - seen.step * rounds - track.place) + 1)
            cost /= _SLACK_PX + 0.3 * min(size, track.size) + 0.3 * way_px
            if cost > 1:
                # With no course to go by, or a long time between frames, a thing that looks the same may have jumped.
                may_jump = (is_new or is_slow) and min(track.lately, logit) > LIKELY_LOGIT and unlike < 1
                jump = stray / (jump_px + _JUMP_SIZES * size)
                cost = 2 + jump if may_jump and jump <= 1 else np.inf
            costs[row, column] = cost + unlike / 2 + rounds / 8 + 0.5 / track.detections - (track.lately + logit) / 10


@kernel_without_allocation
def count_crowds(past: Records, weights: Numbers, own: Records, counts: Numbers) -> None:
    """Add to `own` × radii × kinds the weights of other tracks' detections at the same zoom.

    The kinds are faint, doubtful, sure, and the first of a track. `weights` are by age in rounds.
    """
    for row in range(own.size):
        here: Any = own[row]
        for other in past:
            if other.zoom != here.zoom or other.track == here.track:
                continue
            apart = (other.place - here.place) / here.zoom
            weight = weights[min(here.round - other.round, weights.size - 1)]
            for radius in range(len(CROWD_RADII_PX)):
                if apart.real**2 + apart.imag**2 <= CROWD_RADII_PX[radius] ** 2:
                    counts[row, radius, (other.logit > -1) + (other.logit > 2)] += weight
                    counts[row, radius, 3] += weight * (other.is_first and other.logit > -1)


def compile_all() -> None:
    peaks, found = (np.empty(0, complex), np.empty(0), np.empty(0, np.intp)), np.empty(0, DETECTION)
    read_looks(peaks, np.empty((0, 7), np.float32), np.empty(0, np.float32), 1, 0.0, found)
    group(found)
    pairing_costs(np.empty(0, TRACK), found, False, np.empty((0, 0)))
    count_crowds(np.empty(0, PAST_DETECTION), np.empty(0), np.empty(0, PAST_DETECTION), np.empty((0, 0, 0)))
