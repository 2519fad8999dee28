"""The kernels that choose looks, and that join them into detections and tracks, beside plain NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from farwatch.kernels import detections, looks, track_features, tracking
from farwatch.kernels.detections import Records
from farwatch.kernels.history import Places
from farwatch.kernels.track_features import CROWD, LIFE, RIVALS, VIEW
from farwatch.kernels.vectors import new_plane, with_margins
from farwatch.tools.parity.tolerance import Tolerance
from farwatch.tools.parity.trial import Case, Random, Shape, Trial, hard_values
from farwatch.tools.reference import tracking as reference
from farwatch.tools.reference.second_look import peaks as peaks_of

_IMPOSSIBLE = 99  # stands for a cost of infinity, which cannot be compared


def pool(random: Random, shape: Shape) -> Trial:
    cells, side = with_margins(hard_values(random, shape, 0, 65_535, np.uint16)), int(random.choice([1, 4, 8]))
    watched = random.random(shape) < 0.8 if random.random() < 0.5 else looks.ALL_CELLS
    means = new_plane((-(-shape[0] // side), -(-shape[1] // side)), np.uint16)
    return Trial(
        lambda: looks.pool(cells, watched, side, means),
        lambda: means,
        lambda: np.floor(reference.pooled(cells * (watched if watched.size else 1) * 1.0, side)),
    )


def read_peaks(random: Random, shape: Shape) -> Trial:
    cells = with_margins(hard_values(random, shape, 1, 65_535, np.uint16))
    keys, found = np.sort(looks.find_peaks(cells, 0, 1, looks.ALL_CELLS)), list[Any]()
    counts, levels = np.array([0, keys.size], np.intp), np.array([[1, 4], [4, 16]], np.intp)

    def expected() -> NDArray[np.float64]:
        rows, columns = np.nonzero(peaks_of(cells.astype(float), 0, 1))
        order = (-1.0 * cells[rows, columns]).argsort(kind="stable")
        rows, columns = rows[order], columns[order]
        return np.column_stack([16 * columns + 8, 16 * rows + 8, cells[rows, columns], np.full(rows.size, 4.0)])

    return Trial(
        lambda: found.append(looks.read_peaks(keys, counts, levels)),
        lambda: np.column_stack([_pairs(found[-1][0]), *found[-1][1:]]),
        expected,
    )


def choose(random: Random, shape: Shape) -> Trial:
    places, zooms, found = _places(random, shape), _zooms(random, shape), list[looks.Peaks]()
    awaited = _places(random, shape), np.exp(random.uniform(1, 6, places.size))
    peaks, budgets = (places, np.ones(places.size), zooms), np.array([[1, 12], [4, 5], [16, 2]], np.intp)
    return Trial(
        lambda: found.append(looks.choose(peaks, awaited, (0j, 180 + 150j), 0.5, budgets)),
        lambda: _pairs(found[-1][0]),
        lambda: _pairs(reference.chosen(places, zooms, *awaited, 180 + 150j, budgets)),
    )


def read(random: Random, shape: Shape) -> Trial:
    peaks = _places(random, shape), random.uniform(0, 6, _count(shape)), _zooms(random, shape)
    outputs, shades = random.normal(0, 3, (_count(shape), 7)).astype(np.float32), np.zeros(_count(shape), np.float32)
    outputs[0], peaks[2][0] = 0, 1  # so that one look at least is kept
    found, counts = np.empty(_count(shape), detections.DETECTION), list[int]()

    def result() -> NDArray[np.float64]:
        kept = found[: counts[-1]]
        lengths = np.column_stack([kept["place"], kept["extent"], kept["step"]]).view(np.float64)
        return np.column_stack([kept["look"], kept["logit"], lengths])

    return Trial(
        lambda: counts.append(detections.read_looks(peaks, outputs, shades, 16, 3.0, found)),
        result,
        lambda: reference.read(*peaks, outputs.astype(float), 16, 3.0),
    )


def group(random: Random, shape: Shape) -> Trial:
    found, marks = _detections(random, shape), list[NDArray[np.bool_]]()
    return Trial(
        lambda: marks.append(detections.group(found)),
        lambda: np.where(marks[-1], found["score"], -1),
        lambda: reference.grouped(found),
    )


def awaited(random: Random, shape: Shape) -> Trial:
    tracks, found = _tracks(random, shape), list[Places]()
    tracks[["number", "missed_rounds", "lately"]][0] = 1, 0, 0  # so that one at least is awaited
    return Trial(
        lambda: found.append(tracking.awaited(tracks, 1.0)[0]),
        lambda: _pairs(found[-1]),
        lambda: _pairs(reference.awaited(tracks, 1.0)),
    )


def pair(random: Random, shape: Shape) -> Trial:
    seen, tracks, is_slow = _detections(random, shape), _tracks(random, shape), random.random() < 0.3
    costs = np.empty((tracks.size, seen.size))
    return Trial(
        lambda: tracking.pairing_costs(tracks, seen, 1.0, is_slow, costs),
        lambda: np.minimum(costs, _IMPOSSIBLE),
        lambda: np.minimum(reference.pairing_costs(tracks, seen, 1.0, is_slow), _IMPOSSIBLE),
    )


def life(random: Random, shape: Shape) -> Trial:
    """One track, which misses some rounds."""
    seen = random.permutation(_detections(random, (shape[0] + 1, shape[1])))
    rounds = random.integers(1, 4, seen.size).cumsum()
    times, by_round = (
        random.uniform(0.1, 1, rounds[-1] + 1).cumsum(),
        dict(zip(rounds.tolist(), seen[:, None], strict=True)),
    )
    tracks, sightings, slots = np.zeros(1, tracking.TRACK), np.empty(1, tracking.SIGHTING), np.zeros(1, np.intp)
    features, view = np.empty((1, track_features.FEATURES), np.float32), np.zeros(8)

    def run() -> None:
        tracks[0] = 0
        for number in range(rounds[0], rounds[-1] + 1):
            own = by_round.get(number, seen[:0])
            pairs = slots[: own.size * (number > rounds[0])]
            tracking.advance(tracks, own, pairs, (0.0, 0.5, 3.0), times[number], 1, sightings[: own.size])
        track_features.describe(tracks, slots, view, features)

    surprises = (np.log(np.maximum(seen["score"] / 0.5, 1)) / np.log(6)).clip(max=1.6)
    return Trial(
        run,
        lambda: np.append(features[0, :CROWD], features[0, LIFE:VIEW]),
        lambda: reference.features(seen, times[rounds], rounds, surprises),
    )


def crowds(random: Random, shape: Shape) -> Trial:
    """Each of some tracks is seen in one of ten rounds."""
    tracks, features = _tracks(random, shape), np.empty((5, track_features.FEATURES), np.float32)
    tracks["logit"], rounds = random.normal(0, 3, tracks.size), np.sort(random.integers(1, 11, tracks.size))
    tracks["surprise"], tracks["usual_surprise"] = random.uniform(0, 1.6, (2, tracks.size))
    past, slots = np.zeros(64, track_features.PAST_DETECTION), np.arange(min(tracks.size, 5))
    sightings = np.zeros(tracks.size, tracking.SIGHTING)
    sightings["slot"] = np.arange(tracks.size)

    def run() -> None:
        count = 0
        for number in range(1, 11):
            count = track_features.remember(tracks, sightings[rounds == number], number, past, count)
        track_features.count_crowds(tracks, slots, 10, past, count, features)

    return Trial(
        run,
        lambda: np.hstack([features[slots, CROWD:LIFE], features[slots, RIVALS:]]),
        lambda: reference.crowds(tracks, rounds, 10, tracks[slots]),
    )


def _tracks(random: Random, shape: Shape) -> Records:
    tracks, seen = np.zeros(_count(shape), tracking.TRACK), _detections(random, shape)
    tracks[["place", "last_extent", "step", "shade", "lately"]] = seen[["place", "extent", "step", "shade", "logit"]]
    tracks["number"], tracks["detections"], tracks["missed_rounds"] = random.integers(
        (0, 1, 0), (9, 3, 4), (seen.size, 3)
    ).T
    tracks["extent"], tracks["velocity"], tracks["zoom"] = (
        seen["extent"],
        _places(random, shape) / 9,
        _zooms(random, shape),
    )
    return random.permutation(tracks)


def _pairs(places: Places) -> NDArray[np.float64]:
    return np.column_stack([places.real, places.imag])


def _count(shape: Shape) -> int:
    return min(shape[0], 60)


def _places(random: Random, shape: Shape) -> Places:
    return np.asarray(random.uniform(0, 200, (_count(shape), 2)) @ [1, 1j])


def _zooms(random: Random, shape: Shape) -> NDArray[np.intp]:
    return random.choice(np.array([1, 1, 4, 16], np.intp), _count(shape))


def _detections(random: Random, shape: Shape) -> Records:
    found = np.zeros(_count(shape), detections.DETECTION)
    found["place"], found["step"] = _places(random, shape), _places(random, shape) / 20
    found["extent"] = np.exp(random.uniform(1, 5, (found.size, 2))) @ [1, 1j]
    found["zoom"] = _zooms(random, shape)
    found["logit"] = -np.sort(random.normal(0, 5, found.size))
    found["shade"], found["score"] = random.uniform((-60, 0), (60, 9), (found.size, 2)).T
    return found


_ROUNDING, _IN_FLOAT32 = Tolerance(1e-9, 1e-12), Tolerance(1e-6, 1e-6)
KERNELS = {
    "pooled cells": Case(pool),
    "order of peaks": Case(read_peaks),
    "choice of looks": Case(choose),
    "reading of looks": Case(read, _ROUNDING),
    "grouping of looks": Case(group),
    "awaited tracks": Case(awaited, _ROUNDING),
    "pairing costs": Case(pair, _ROUNDING),
    "course and life": Case(life, _IN_FLOAT32),
    "crowds": Case(crowds, _IN_FLOAT32),
}
