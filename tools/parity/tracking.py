"""The kernels that choose looks, and that join them into detections and tracks, beside plain NumPy."""

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels import looks, tracking
from farwatch.kernels.history import Places
from farwatch.kernels.tracking import Records
from farwatch.kernels.vectors import new_plane, with_margins
from farwatch.tools.parity.tolerance import Tolerance
from farwatch.tools.parity.trial import Case, Random, Shape, Trial, hard_values
from farwatch.tools.reference import tracking as reference

_IMPOSSIBLE = 99  # stands for a cost of infinity, which cannot be compared


def pool(random: Random, shape: Shape) -> Trial:
    cells, side = with_margins(hard_values(random, shape, 0, 65_535, np.uint16)), int(random.choice([1, 4, 8]))
    watched = random.random(shape) < 0.8 if random.random() < 0.5 else np.empty((0, 0), bool)
    means = new_plane((-(-shape[0] // side), -(-shape[1] // side)), np.uint16)
    return Trial(
        lambda: looks.pool(cells, watched, side, means),
        lambda: means,
        lambda: np.floor(reference.pooled(cells * (watched if watched.size else 1) * 1.0, side)),
    )


def order(random: Random, shape: Shape) -> Trial:
    cells = with_margins(hard_values(random, shape, 0, 65_535, np.uint16))
    indices = np.unique(random.integers(cells.size, size=_count(shape)))
    keys = indices.copy()

    def run() -> None:
        keys[:] = indices
        looks.sort_keys(cells, keys)

    return Trial(run, lambda: keys.argsort(), lambda: (-1.0 * cells.take(indices)).argsort(kind="stable"))


def choose(random: Random, shape: Shape) -> Trial:
    places, zooms, found = _places(random, shape), _zooms(random, shape), list[NDArray[np.intp]]()
    expected, budgets = int(random.integers(places.size)), np.array([[1, 12], [4, 5], [16, 2]], np.intp)
    return Trial(
        lambda: found.append(looks.choose(places, zooms, expected, budgets)),
        lambda: found[-1],
        lambda: reference.chosen(places, zooms, expected, budgets),
    )


def read(random: Random, shape: Shape) -> Trial:
    peaks = _places(random, shape), random.uniform(0, 6, _count(shape)), _zooms(random, shape)
    outputs, shades = random.normal(0, 3, (_count(shape), 7)).astype(np.float32), np.zeros(_count(shape), np.float32)
    outputs[0], peaks[2][0] = 0, 1  # so that one look at least is kept
    found, counts = np.empty(_count(shape), tracking.DETECTION), list[int]()

    def result() -> NDArray[np.float64]:
        kept = found[: counts[-1]]
        lengths = np.column_stack([kept["place"], kept["extent"], kept["step"]]).view(np.float64)
        return np.column_stack([kept["look"], kept["logit"], lengths])

    return Trial(
        lambda: counts.append(tracking.read_looks(peaks, outputs, shades, 16, 3.0, found)),
        result,
        lambda: reference.read(*peaks, outputs.astype(float), 16, 3.0),
    )


def group(random: Random, shape: Shape) -> Trial:
    detections, marks = _detections(random, shape), list[NDArray[np.bool_]]()
    return Trial(
        lambda: marks.append(tracking.group(detections)),
        lambda: np.where(marks[-1], detections["score"], -1),
        lambda: reference.grouped(detections),
    )


def pair(random: Random, shape: Shape) -> Trial:
    detections, tracks, is_slow = (
        _detections(random, shape),
        np.zeros(_count(shape), tracking.TRACK),
        random.random() < 0.3,
    )
    tracks["place"], tracks["expected"] = _places(random, shape), _places(random, shape)
    tracks["size"], tracks["shade"], tracks["lately"] = random.uniform((2, -60, -5), (60, 60, 8), (tracks.size, 3)).T
    tracks["detections"], tracks["missed_rounds"] = random.integers(1, 3, (2, tracks.size))
    costs = np.empty((tracks.size, detections.size))
    return Trial(
        lambda: tracking.pairing_costs(tracks, detections, is_slow, costs),
        lambda: np.minimum(costs, _IMPOSSIBLE),
        lambda: np.minimum(reference.pairing_costs(tracks, detections, is_slow), _IMPOSSIBLE),
    )


def crowds(random: Random, shape: Shape) -> Trial:
    past, weights = np.zeros(_count(shape), tracking.PAST_DETECTION), np.logspace(0, -0.5, 6, dtype=np.float64)
    past["place"], past["zoom"], past["logit"] = (
        _places(random, shape),
        _zooms(random, shape),
        random.normal(0, 3, past.size),
    )
    past["track"], past["round"], past["is_first"] = random.integers((9, 10, 2), size=(past.size, 3)).T
    own = past[:5].copy()
    own["round"] = 9
    counts = np.zeros((own.size, len(tracking.CROWD_RADII_PX), tracking.CROWD_KINDS))
    return Trial(
        lambda: tracking.count_crowds(past, weights, own, counts),
        lambda: counts,
        lambda: reference.crowds(past, weights, own),
    )


def _count(shape: Shape) -> int:
    return min(shape[0], 60)


def _places(random: Random, shape: Shape) -> Places:
    return np.asarray(random.uniform(0, 200, (_count(shape), 2)) @ [1, 1j])


def _zooms(random: Random, shape: Shape) -> NDArray[np.intp]:
    return random.choice(np.array([1, 1, 4, 16], np.intp), _count(shape))


def _detections(random: Random, shape: Shape) -> Records:
    found = np.zeros(_count(shape), tracking.DETECTION)
    found["place"], found["step"] = _places(random, shape), _places(random, shape) / 20
    found["extent"] = np.exp(random.uniform(1, 5, (found.size, 2))) @ [1, 1j]
    found["logit"] = -np.sort(random.normal(0, 5, found.size))
    found["shade"], found["score"] = random.uniform((-60, 0), (60, 9), (found.size, 2)).T
    return found


_ROUNDING = Tolerance(1e-9, 1e-12)
KERNELS = {
    "pooled cells": Case(pool),
    "order of peaks": Case(order),
    "choice of looks": Case(choose),
    "reading of looks": Case(read, _ROUNDING),
    "grouping of looks": Case(group),
    "pairing costs": Case(pair, _ROUNDING),
    "crowds": Case(crowds, _ROUNDING),
}
