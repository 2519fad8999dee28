"""Changes to a training clip's stored looks, so that the judge meets what the first network will do in use."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.events.detections import Looks
from farwatch.edge.events.peaks import Peaks
from farwatch.tools.train.samples import EMPTY, Record

_MOST_STRANGENESS = 1.5
_GLARE_SHARE, _GLARES, _BRIGHT_LEVELS = 0.35, (4, 12), 50
_DOUBT_SHARE, _DOUBTS, _DOUBTED_LOGIT = 0.3, (0.5, 0.95), -1.0
_GROUP_SHARE, _GROUP_SIZES_PX, _GROUP_APART_PX, _MOST_MEMBERS = 0.3, (10, 60), (40, 130), 6


class Twist(NamedTuple):
    strangeness: float = 0.0
    """Is added to the logits of empty places: real snow or dust fools the network more than the kind that it knows."""
    glare: float = 0.0
    """Is added to those of bright ones. The network cannot tell every lamp from a pale thing that has just come."""
    doubt: float = 0.0
    """Takes this share off the logits of surprising targets: a real one may be like none that was pasted."""
    leader: int | None = None
    """A target that is kept alone, and copied into a group."""
    offsets: tuple[complex, ...] = ()
    """Of the group's members from it."""

    def applied(self, looks: Looks, targets: NDArray[np.int32]) -> tuple[Looks, NDArray[np.int32]]:
        if self.leader is not None:
            looks, targets = self._with_group(looks, targets)
        outputs = looks.outputs.copy()
        logits = outputs[:, 0]
        logits[targets == EMPTY] += self.strangeness
        logits[(targets == EMPTY) & (looks.shades > _BRIGHT_LEVELS)] += self.glare
        is_doubted = (targets >= 0) & (logits > 0) & (looks.peaks.scores > looks.profile.threshold)
        logits[is_doubted] += self.doubt * (_DOUBTED_LOGIT - logits[is_doubted])
        return looks._replace(outputs=outputs), targets

    def _with_group(self, looks: Looks, targets: NDArray[np.int32]) -> tuple[Looks, NDArray[np.int32]]:
        clutter, own = np.flatnonzero(targets == EMPTY), np.flatnonzero(targets == self.leader)
        kept = np.concatenate([clutter, np.tile(own, len(self.offsets))])
        peaks = Peaks(looks.peaks.places[kept], looks.peaks.scores[kept], looks.peaks.zooms[kept])
        peaks.places[clutter.size :] += np.repeat(self.offsets, own.size)
        return looks._replace(peaks=peaks, outputs=looks.outputs[kept], shades=looks.shades[kept]), targets[kept]


def twists_for(record: Record, random: np.random.Generator) -> Iterator[Twist]:
    """For a clip whose footage the network knew: one of the whole clip, and some that make a group of one target."""
    whole = Twist(doubt=random.uniform(*_DOUBTS) * (random.random() < _DOUBT_SHARE))
    if not record.is_plain:
        glare = random.uniform(*_GLARES) * (random.random() < _GLARE_SHARE)
        whole = whole._replace(strangeness=random.uniform(0, _MOST_STRANGENESS), glare=glare)
    yield whole
    if record.nuisance or not record.is_empty:
        return
    for target, size_px in enumerate(record.sizes_px):
        may_lead = _GROUP_SIZES_PX[0] < size_px < _GROUP_SIZES_PX[1] and record.sizes_px.count(size_px) == 1
        if may_lead and random.random() < _GROUP_SHARE:
            apart = random.uniform(*_GROUP_APART_PX) * np.exp(1j * random.normal(0, 0.5))
            offsets = apart * np.arange(random.integers(2, _MOST_MEMBERS + 1))
            yield Twist(doubt=random.uniform(0, _DOUBTS[1]), leader=target, offsets=tuple(offsets))
