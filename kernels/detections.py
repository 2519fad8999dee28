"""From the network's outputs to detections. Places are x + yj in source pixels.

A round has a few dozen, for which NumPy's calls would cost ten times as much as the arithmetic.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels.history import Indices, Places
from farwatch.kernels.jit import anywhere, inline, kernel, kernel_without_allocation
from farwatch.kernels.network import Floats

Records = NDArray[np.void]
Numbers = NDArray[np.float64]

DETECTION = np.dtype(
    [(name, np.complex128) for name in ("place", "extent", "step")]
    + [(name, np.float64) for name in ("logit", "shade", "score")]
    + [(name, np.intp) for name in ("zoom", "look")]
)

LEAST_LOGIT, LIKELY_LOGIT, SURE_LOGIT = -2.0, -1.5, 8.0
UNIT_PX = 4.0
"""The network gives a length as asinh(pixels / this)."""
SMALLEST_PX, LARGEST_PX = 9, 64
"""A look speaks for things of these sizes in its own picture. The first zoom has no least, and the last no most."""

_SAME_PX = 3
_PART_SHARE, _PART_LEAD = 0.5, 4.0  # a part has at most this share of its whole's size, and this much more logit


@anywhere
def capped(logit: float) -> float:
    return min(max(logit, -SURE_LOGIT), SURE_LOGIT)


@anywhere
def size_of(extent: complex) -> float:
    return max(extent.real, extent.imag)


@inline
def _length(output: float) -> float:
    return UNIT_PX * math.sinh(min(max(np.float64(output), -5.0), 5.0))


@kernel_without_allocation
def read_looks(
    peaks: tuple[Places, Numbers, Indices],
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
        if (size_of(extent) < SMALLEST_PX and zoom > 1) or (size_of(extent) > LARGEST_PX and zoom < last_zoom):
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
    return _PART_SHARE * size_of(whole.extent) > size_of(other.extent)


@kernel
def group(looks: Records) -> NDArray[np.bool_]:
    """Mark one look for each thing, and give it the thing's highest score. The looks come likeliest first.

    Each that is still free begins a thing, with the free ones that it covers. A leg can look more like a target than
    its owner does, so the parts of a likely whole wait until last.
    """
    is_part = np.zeros(looks.size, np.bool_)
    is_taken = np.zeros(looks.size, np.bool_)
    is_first = np.zeros(looks.size, np.bool_)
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


def compile_all() -> None:
    peaks, found = (np.empty(0, complex), np.empty(0), np.empty(0, np.intp)), np.empty(0, DETECTION)
    read_looks(peaks, np.empty((0, 7), np.float32), np.empty(0, np.float32), 1, 0.0, found)
    group(found)
