"""What the network made of the peaks of one round."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import Profile
from farwatch.edge.events.crops import SCALES
from farwatch.edge.events.peaks import Peaks
from farwatch.edge.frame import Pixels
from farwatch.kernels import detections, inputs
from farwatch.kernels.detections import Records, size_of
from farwatch.kernels.history import Places

OUTPUTS = 7
"""Of a look: a logit; then x and y of the way to the target's middle, of its extent, and of its last step."""


class Looks(NamedTuple):
    """One round's looks, with all that following and judging them needs. Training stores these."""

    now: float
    peaks: Peaks
    outputs: NDArray[np.float32]
    shades: NDArray[np.float32]
    last_zoom: int
    profile: Profile
    shift: complex = 0j
    """From the steady picture to the frame."""
    share_relit: float = 0.0


class Detection(NamedTuple):
    """Places are x + yj in the steady picture. The fields are those of `detections.DETECTION`."""

    place: complex
    extent: complex
    """Width and height."""
    step: complex
    """How it seems to have moved since the round before."""
    logit: float
    shade: float = 0.0
    """Grey levels from the usual picture."""
    score: float = 0.0
    zoom: int = 1
    look: int = 0
    """Its index among the round's looks."""

    @property
    def size(self) -> float:
        return size_of(self.extent)


def to_outputs(lengths: Places) -> NDArray[np.float32]:
    """As the network gives lengths: x and y on a scale that is linear near 0 and logarithmic beyond."""
    return np.arcsinh(np.stack([lengths.real, lengths.imag], axis=-1) / detections.UNIT_PX, dtype=np.float32)


def shades_of(crops: Pixels) -> NDArray[np.float32]:
    """The typical change in the middle of each crop, with its sign."""
    found = np.empty(len(crops), np.float32)
    inputs.shades(crops, len(SCALES[0].ages), found)
    return found


def detections_of(looks: Looks, plain_score: float = np.inf) -> Records:
    """One for each thing, the likeliest first. A peak over `plain_score` is kept whatever the network says."""
    found = np.empty(looks.shades.size, detections.DETECTION)
    peaks = looks.peaks.places, looks.peaks.scores, looks.peaks.zooms
    count = detections.read_looks(peaks, looks.outputs, looks.shades, looks.last_zoom, float(plain_score), found)
    found = found.take((-found["logit"][:count]).argsort(kind="stable"))
    return found.compress(detections.group(found))
