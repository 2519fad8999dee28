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


class Sighting(NamedTuple):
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
    middle = crops[:, :, SIDE // 2 - 3 : SIDE // 2 + 3, SIDE // 2 - 3 : SIDE // 2 + 3]
    change = middle[:, 0].astype(np.float32) - middle[:, len(SCALES[0].ages)]
    return np.asarray((change * np.abs(change)).sum(axis=(1, 2)) / (np.abs(change).sum(axis=(1, 2)) + 1))


def sightings_of(
    peaks: Peaks, outputs: NDArray[np.float32], shades: NDArray[np.float32], plain_score: float = np.inf
) -> list[Sighting]:
    """One for each thing, the likeliest first. A peak over `plain_score` is kept whatever the network says."""
    logits = outputs[:, 0]
    (kept,) = np.nonzero((logits > LEAST_LOGIT) | (peaks.scores > plain_score))
    kept = kept[np.argsort(-logits[kept], kind="stable")]
    lengths = _UNIT_PX * np.sinh(outputs[kept, 1:].clip(-5, 5), dtype=np.float64)
    lengths[:, 2:4] = lengths[:, 2:4].clip(2, None)
    offsets, extents, steps = np.ascontiguousarray(lengths).view(np.complex128).T
    # Where there is no target, the way to its middle means nothing.
    places = peaks.places[kept] + offsets * (logits[kept] > LEAST_LOGIT)
    apart, reach = places[:, None] - places, extents[:, None] / 2 + _SAME_PX * (1 + 1j)
    covers = (np.abs(apart.real) <= reach.real) & (np.abs(apart.imag) <= reach.imag)
    found, is_free = [], np.ones(kept.size, bool)
    for index, peak in enumerate(kept.tolist()):
        if is_free[index]:
            score = peaks.scores[kept[covers[index] & is_free]].max()
            is_free &= ~covers[index]
            where = complex(places[index]), complex(extents[index]), complex(steps[index])
            found.append(Sighting(*where, float(logits[peak]), float(shades[peak]), float(score), peak))
    return found
