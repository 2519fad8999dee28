"""The looks that the daemon's own round takes in a training clip, with what is truly there."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.attention import ROUND_S
from farwatch.edge.events.crops import PLANES
from farwatch.edge.events.detections import Looks, to_outputs
from farwatch.edge.events.network import Network
from farwatch.edge.events.second_look import Interest, SecondLook
from farwatch.edge.events.zones import ZoneMap
from farwatch.edge.frame import Box, Pixels
from farwatch.kernels.detections import LARGEST_PX, SMALLEST_PX
from farwatch.kernels.history import SIDE, Places
from farwatch.tools.synthetic.intruders import Intruder
from farwatch.tools.train.training_clip import TrainingClip, TrainingFrame

EMPTY, UNSURE, REAL = -1, -2, 1000
TRUTH = np.dtype(
    [
        ("target", np.int32),  # its number in the clip, from REAL on if it was not pasted; or EMPTY, or UNSURE
        ("is_own_size", np.bool_),  # for this zoom. Otherwise the look is taught only how large the target is
        ("lengths", np.complex64, 3),  # in the look's own pixels: the way to its middle, its extent and its step
    ]
)
SAMPLE = np.dtype(
    [
        ("is_target", np.float32),  # 1, 0, or NaN if the look is taught only the lengths
        ("lengths", np.float32, 6),  # as the network gives them, and NaN where they are not known
        ("weight", np.float32),  # among those of its kind
    ]
)

_ON_PX, _BESIDE_PX = 3, 10
_LEAST_CHANGE = 40  # one pixel by 40 grey levels, or 25 by eight
_SIZE_OVERLAP = 1.3  # a zoom is taught sizes a little beyond those that it speaks for
_PROFILE_SHARES = {"far": 0.92, "flicker": 0.05, "fraim": 0.03}  # the others place their peaks less well
_BUDGETS = 16, 49  # the looks of a small frame lie closer together than a large frame's
_LEAST_INTEREST, _INTEREST_GAIN = 0.025, 2.5
_UNKNOWN = complex(math.nan, math.nan)


class Record(NamedTuple):
    """All that is kept of a training clip for the judge."""

    footage: str
    megapixel_seconds: float
    rounds: list[tuple[Looks, NDArray[np.int32]]]
    """Each with the target of every look."""
    sizes_px: list[float]
    """Of the pasted targets. Those of one group are equal."""
    is_plain: bool
    is_empty: bool
    """In footage with targets of its own, a look beside them may be at a bird or a shadow that has no label."""
    nuisance: str | None = None
    is_generated: bool = False


class Samples(NamedTuple):
    """The looks that are worth learning from."""

    facts: NDArray[np.void]
    crops: Pixels


def watch(clip: TrainingClip, network: Network, random: np.random.Generator) -> tuple[Record, Samples]:
    profile = str(random.choice([*_PROFILE_SHARES], p=[*_PROFILE_SHARES.values()]))
    detector = Detector(clip.width, clip.height, clip.fps, profile)
    second_look = SecondLook(detector, budget=int(random.integers(*_BUDGETS)))
    interest = Interest(ZoneMap({}, clip.width, clip.height, detector.cell_px), PROFILES[profile].threshold)
    rounds: list[tuple[Looks, NDArray[np.int32]]] = []
    truths, logits, crops = [np.empty(0, TRUTH)], [np.empty(0, np.float32)], [np.empty((0, PLANES, SIDE, SIDE), "u1")]
    for shown in clip.frames():
        frame = shown.frame
        round_ = second_look.update(frame, frame.time, detector.update(frame), network, interest)
        if round_ and round_.samples:
            looks, own_crops = round_.samples
            last_time = rounds[-1][0].now if rounds else frame.time - max(ROUND_S, 1 / clip.fps)
            truth = _truth_of(looks, clip, shown, last_time, detector.cell_px)
            rounds.append((looks, truth["target"].copy()))
            is_kept = random.random(len(truth)) < _chance_of_keeping(truth, looks.outputs[:, 0], clip)
            truths.append(truth[is_kept])
            logits.append(looks.outputs[is_kept, 0])
            crops.append(own_crops[is_kept])
    megapixel_seconds = clip.width * clip.height / 1e6 * len(rounds) * ROUND_S
    sizes_px, is_empty = [intruder.size_px for intruder in clip.intruders], not clip.footage.targets
    record = Record(
        clip.footage.name,
        megapixel_seconds,
        rounds,
        sizes_px,
        clip.is_plain,
        is_empty,
        clip.nuisance,
        clip.footage.is_generated,
    )
    return record, Samples(_facts(np.concatenate(truths), np.concatenate(logits)), np.concatenate(crops))


def _chance_of_keeping(truth: NDArray[np.void], logits: NDArray[np.float32], clip: TrainingClip) -> NDArray[np.float64]:
    """Plain clutter teaches little. The more the model liked an empty place, the likelier it is to be kept."""
    interest = _LEAST_INTEREST + (0 if clip.footage.targets else _liking(logits) ** 0.6)
    chances = np.where(truth["is_own_size"], 1, 0.15) * (truth["target"] >= 0)
    return np.where(truth["target"] == EMPTY, _INTEREST_GAIN * interest, chances)


def _liking(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-9, 9).astype(float))))


def _facts(truth: NDArray[np.void], logits: NDArray[np.float32]) -> NDArray[np.void]:
    facts, targets, liking = np.zeros(len(truth), SAMPLE), truth["target"], _liking(logits)
    facts["is_target"] = np.where(truth["is_own_size"] | (targets == EMPTY), targets >= 0, math.nan)
    facts["lengths"] = to_outputs(truth["lengths"]).reshape(-1, 6)
    # A long-lived target has many looks, and must not crowd out the brief ones. Nor must the plain or the invisible.
    _, which, counts = np.unique(2 * targets + truth["is_own_size"], return_inverse=True, return_counts=True)
    doubt = 0.3 + np.sqrt(liking * (1 - liking)) * truth["is_own_size"]
    of_targets = doubt * (1 + (targets >= REAL)) / np.sqrt(np.maximum(counts[which], 15))
    facts["weight"] = np.where(targets == EMPTY, np.maximum(_INTEREST_GAIN * liking**0.6, 1), of_targets)
    return facts


def _truth_of(
    looks: Looks, clip: TrainingClip, shown: TrainingFrame, last_time: float, cell_px: int
) -> NDArray[np.void]:
    labeller, time = _Labeller(looks, clip, cell_px), shown.frame.time
    for target in shown.targets:
        labeller.mark_unsure(target.label, target.label.size / 2)
        if target.outline:
            labeller.mark(REAL + max(target.number, 0), target.outline, _UNKNOWN, math.inf)
    for number, (intruder, change) in enumerate(zip(clip.intruders, shown.changes, strict=True)):
        if box := intruder.box(time):
            labeller.mark_unsure(box, 0)
            if _has_set_off(intruder, clip.first_s, time):
                was_there = intruder.start_s <= last_time or intruder.waits
                step = intruder.centre(time) - intruder.centre(last_time) if was_there else _UNKNOWN
                labeller.mark(number, box, step, change)
    return labeller.truth


def _has_set_off(intruder: Intruder, first_s: float, time: float) -> bool:
    """What has been in one place since the first frame is scenery."""
    if not (intruder.waits or intruder.start_s <= first_s):
        return True
    return abs(intruder.centre(time) - intruder.centre(first_s)) > max(_ON_PX, intruder.size_px / 12)


class _Labeller:
    def __init__(self, looks: Looks, clip: TrainingClip, cell_px: int) -> None:
        self._places, self._zooms = looks.peaks.places + looks.shift, looks.peaks.zooms
        self._last_zoom, self._size, self._cell_px = looks.last_zoom, (clip.width, clip.height), cell_px
        self.truth = np.zeros(self._places.size, TRUTH)
        self.truth["target"], self.truth["lengths"] = EMPTY if clip.footage.lists_all_targets else UNSURE, _UNKNOWN

    def mark_unsure(self, box: Box, reach_px: float) -> None:
        is_near = _gaps(self._places, box) <= reach_px + _BESIDE_PX * self._zooms + self._cell_px / 2
        self.truth["target"][is_near & (self.truth["target"] == EMPTY)] = UNSURE

    def mark(self, number: int, whole: Box, step: complex, change: float) -> None:
        """A target that the frame's edge cuts is as large as what shows of it."""
        if whole.gap_to(Box(0, 0, *self._size)) >= 0:
            return
        box, zooms, truth = whole.within(*self._size), self._zooms, self.truth
        is_on = _gaps(self._places, box) <= np.maximum(_ON_PX * zooms, self._cell_px / 2)
        is_on &= change >= _LEAST_CHANGE * zooms
        if not is_on.any():
            return
        is_own_size = (zooms == 1) | (box.size >= SMALLEST_PX / _SIZE_OVERLAP * zooms)
        is_own_size &= (zooms == self._last_zoom) | (box.size <= LARGEST_PX * _SIZE_OVERLAP * zooms)
        is_on &= is_own_size | ~truth["is_own_size"]
        lengths = np.empty((zooms.size, 3), complex)
        lengths[:, 0], lengths[:, 1:] = box.centre - self._places, (complex(box.width, box.height), step)
        lengths[~is_own_size, ::2] = _UNKNOWN
        truth["target"][is_on], truth["is_own_size"][is_on] = number, is_own_size[is_on]
        truth["lengths"][is_on] = lengths[is_on] / zooms[is_on, None]


def _gaps(places: Places, box: Box) -> NDArray[np.float64]:
    apart = places - box.centre
    return np.asarray(np.maximum(np.abs(apart.real) - box.width / 2, np.abs(apart.imag) - box.height / 2))
