"""What the network made of the peaks of one round."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.crops import SCALES
from farwatch.edge.events.peaks import Peaks
from farwatch.edge.frame import Pixels
from farwatch.kernels.history import SIDE, Places

OUTPUTS = 7
"""Of a look: a logit; then x and y of the way to the target's middle, of its extent, and of its last step."""

LEAST_LOGIT = -3.0
_UNIT_PX = 4.0
_SAME_PX = 3
_MIDDLE = 6


class Detection(NamedTuple):
    """Places are x + yj in the steady picture."""

    place: complex
    extent: complex
    """Width and height."""
    step: complex
    """How it seems to have moved since the round before."""
    logit: float
    shade: float = 0.0
    """Grey levels from the usual picture."""
    score: float = 0.0
    peak: int = 0
    """Its index among the round's peaks."""

    @property
    def size(self) -> float:
        return max(self.extent.real, self.extent.imag)


def to_outputs(lengths: Places) -> NDArray[np.float32]:
    """As the network gives lengths: x and y on a scale that is linear near 0 and logarithmic beyond."""
    return np.arcsinh(np.stack([lengths.real, lengths.imag], axis=-1) / _UNIT_PX, dtype=np.float32)


def shades_of(crops: Pixels) -> NDArray[np.float32]:
    """The typical change in the middle of each crop, with its sign."""
    inner = slice((SIDE - _MIDDLE) // 2, (SIDE + _MIDDLE) // 2)
    middle = crops[:, :, inner, inner]
    change = np.subtract(middle[:, 0], middle[:, len(SCALES[0].ages)], dtype=np.float32).reshape(-1, _MIDDLE**2)
    size = np.abs(change)
    return np.asarray(np.vecdot(change, size) / (size.sum(axis=1) + 1))


def detections_of(
    peaks: Peaks, outputs: NDArray[np.float32], shades: NDArray[np.float32], plain_score: float = np.inf
) -> list[Detection]:
    """One for each thing, the likeliest first. A peak over `plain_score` is kept whatever the network says."""
    logits = outputs[:, 0]
    (kept,) = ((logits > LEAST_LOGIT) | (peaks.scores > plain_score)).nonzero()
    kept = kept[(-logits[kept]).argsort(kind="stable")]
    logits, lengths = logits[kept], _UNIT_PX * np.sinh(outputs[kept, 1:].clip(-5, 5), dtype=np.float64, order="C")
    np.maximum(lengths[:, 2:4], 2, out=lengths[:, 2:4])
    offsets, extents, steps = lengths.view(np.complex128).T
    # Where there is no target, the way to its middle means nothing.
    places = peaks.places[kept] + offsets * (logits > LEAST_LOGIT)
    things, scores = _things(places, extents), peaks.scores[kept].tolist()
    for first, parts in things.items():
        scores[first] = max(scores[part] for part in parts)
    columns = (column.tolist() for column in (places, extents, steps, logits, shades[kept]))
    rows = [*zip(*columns, scores, kept.tolist(), strict=True)]
    return [Detection._make(rows[first]) for first in things]


def _things(places: Places, extents: Places) -> dict[int, list[int]]:
    """In turn, each look that is not yet part of a thing begins one, with all the free looks that it covers."""
    apart, reach = places[:, None] - places, extents[:, None] / 2 + _SAME_PX * (1 + 1j)
    firsts, covered = ((np.abs(apart.real) <= reach.real) & (np.abs(apart.imag) <= reach.imag)).nonzero()
    things, taken = dict[int, list[int]](), set[int]()
    for first, part in zip(firsts.tolist(), covered.tolist(), strict=True):
        if part not in taken and (first in things or first not in taken):
            things.setdefault(first, []).append(part)
            taken.add(part)
    return things
