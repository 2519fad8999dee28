"""Choosing looks, and joining them into detections and tracks, with whole arrays at a time."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Places = NDArray[np.complex128]
Whole = NDArray[np.intp]
Records = NDArray[np.void]


def pooled(cells: Values, side: int) -> Values:
    padded = np.pad(cells, [(0, -length % side) for length in cells.shape], constant_values=np.nan)
    return np.asarray(np.nanmean(padded.reshape(len(padded) // side, side, -1, side), axis=(1, 3)))


def chosen(places: Places, zooms: Whole, expected: int, budgets: Whole) -> Whole:
    """At each zoom: expected places with no peak within 7 pixels, then the peaks nearest to the rest, then others."""
    looks = []
    for zoom, budget in budgets:
        own = np.flatnonzero(zooms == zoom)
        tracks, peaks = own[own < expected], own[own >= expected]
        distances = np.abs(np.append(places[peaks], np.inf) - places[tracks, None])
        has_peak = distances.min(axis=1) <= 7 * zoom
        is_awaited = np.isin(np.arange(peaks.size), distances.argmin(axis=1)[has_peak])
        looks.append(np.concatenate([tracks[~has_peak], peaks[is_awaited], peaks[~is_awaited]])[:budget])
    return np.concatenate(looks)


def read(places: Places, scores: Values, zooms: Whole, outputs: Values, last_zoom: int, plain: float) -> Values:
    """For each look that is kept: its index and logit, and x and y of its place, extent and step."""
    lengths = 4 * np.sinh(outputs[:, 1:].clip(-5, 5))
    lengths[:, 2:4] = np.maximum(lengths[:, 2:4], 2)
    sizes = lengths[:, 2:4].max(axis=1)
    fits = ((sizes >= 9) | (zooms == 1)) & ((sizes <= 64) | (zooms == last_zoom))
    logits = np.where(fits, outputs[:, 0], np.minimum(outputs[:, 0], -2))
    lengths *= zooms[:, None]
    lengths[:, :2] = np.column_stack([places.real, places.imag]) + lengths[:, :2] * (logits > -2)[:, None]
    rows = np.column_stack([np.arange(places.size), logits, lengths])
    return np.asarray(rows[(logits > -2) | ((scores > plain) & (zooms == 1))])


def grouped(looks: Records) -> Values:
    """The highest score of its thing for each look that begins one, and -1 for the others."""
    apart, reach = looks["place"][:, None] - looks["place"], looks["extent"][:, None] / 2
    covers = (abs(apart.real) <= reach.real + 3) & (abs(apart.imag) <= reach.imag + 3)
    sizes, logits = _sizes(looks), looks["logit"]
    dwarfs = sizes[:, None] > 2 * sizes
    is_part = (covers & dwarfs & (logits[:, None] > np.maximum(logits - 4, 0))).any(axis=0)
    covers &= ~dwarfs.T | (logits <= -2)
    scores, is_free = np.full(looks.size, -1.0), np.ones(looks.size, bool)
    for first in is_part.argsort(kind="stable"):
        if is_free[first]:
            scores[first] = looks["score"][covers[first] & is_free].max()
            is_free &= ~covers[first]
    return scores


def pairing_costs(tracks: Records, detections: Records, is_slow: bool) -> Values:
    last, expected, last_size, last_shade, lately, count, rounds = (
        tracks[name][:, None]
        for name in ("place", "expected", "size", "shade", "lately", "detections", "missed_rounds")
    )
    place, size, shade, logit = (
        detections["place"],
        _sizes(detections),
        detections["shade"],
        detections["logit"].clip(-8, 8),
    )
    stray = np.minimum(abs(place - expected), abs(place - detections["step"] * rounds - last) + 1)
    cost = stray / (8 + 0.3 * np.minimum(size, last_size) + 0.3 * abs(expected - last))
    unlikeness = 2 * abs(size - last_size) / (size + last_size + 4)
    unlikeness += abs(shade - last_shade) / (abs(shade) + abs(last_shade) + 20)
    may_jump = ((count == 1) | is_slow) & (np.minimum(lately, logit) > -1.5) & (unlikeness < 1)
    may_dart = (count == 1) & (rounds == 1) & (np.count_nonzero(logit > -1.5) <= 4)
    jump = abs(place - expected) / (np.where(may_dart, 420, 110) + 3 * size)
    cost = np.where(cost <= 1, cost, np.where(may_jump & (jump <= 1), 2 + jump, np.inf))
    return np.asarray(cost + unlikeness / 2 + rounds / 8 + 0.5 / count - (lately + logit) / 10)


def crowds(past: Records, weights: Values, own: Records) -> Values:
    logits, here = past["logit"], own[:, None]
    kinds = np.column_stack([logits <= -1, (logits > -1) & (logits <= 2), logits > 2, past["is_first"] & (logits > -1)])
    counts = (here["zoom"] == past["zoom"]) & (here["track"] != past["track"])
    weighted = counts * weights.take(here["round"] - past["round"], mode="clip")
    distances = abs(here["place"] - past["place"]) / here["zoom"]
    return np.stack([(weighted * (distances <= radius)) @ kinds for radius in (32, 96, 288)], axis=1)


def _sizes(detections: Records) -> Values:
    return np.asarray(np.maximum(detections["extent"].real, detections["extent"].imag))
