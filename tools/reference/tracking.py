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


def chosen(peaks: Places, zooms: Whole, awaited: Places, sizes: Values, corner: complex, budgets: Whole) -> Places:
    """At each zoom: awaited places with no peak within 7 pixels, then the peaks nearest to the rest, then others."""
    looks = []
    levels = np.searchsorted(48 * budgets[:-1, 0], sizes)
    is_in_view = (awaited.real >= 0) & (awaited.imag >= 0) & (awaited.real < corner.real) & (awaited.imag < corner.imag)
    for level, (zoom, budget) in enumerate(budgets):
        tracks, own = awaited[is_in_view & (levels == level)][: budget // 2], peaks[zooms == zoom]
        distances = np.abs(np.append(own, np.inf) - tracks[:, None])
        has_peak = distances.min(axis=1) <= 7 * zoom
        is_awaited = np.isin(np.arange(own.size), distances.argmin(axis=1)[has_peak])
        looks.append(np.concatenate([tracks[~has_peak], own[is_awaited], own[~is_awaited]])[:budget])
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
    sizes, logits = _sizes(looks["extent"]), looks["logit"]
    dwarfs = sizes[:, None] > 2 * sizes
    is_part = (covers & dwarfs & (logits[:, None] > np.maximum(logits - 4, 0))).any(axis=0)
    covers &= ~dwarfs.T | (logits <= -2)
    scores, is_free = np.full(looks.size, -1.0), np.ones(looks.size, bool)
    for first in is_part.argsort(kind="stable"):
        if is_free[first]:
            scores[first] = looks["score"][covers[first] & is_free].max()
            is_free &= ~covers[first]
    return scores


def expected(tracks: Records, now: float) -> Places:
    ways = tracks["step"] * (tracks["missed_rounds"] + 1), tracks["velocity"] * (now - tracks["seen_at"])
    return np.asarray(tracks["place"] + np.where(tracks["detections"] == 1, *ways))


def awaited(tracks: Records, now: float) -> Places:
    wanted = tracks[(tracks["number"] > 0) & (tracks["missed_rounds"] <= 2) & (tracks["lately"] > -1)]
    return expected(wanted, now)[(-wanted["lately"]).argsort(kind="stable")]


def pairing_costs(tracks: Records, detections: Records, now: float, is_slow: bool) -> Values:
    tracks = tracks[:, None]
    last, last_shade, lately, count = (tracks[name] for name in ("place", "shade", "lately", "detections"))
    ahead, rounds, last_size = expected(tracks, now), tracks["missed_rounds"] + 1, _sizes(tracks["last_extent"])
    place, shade = detections["place"], detections["shade"]
    size, logit = _sizes(detections["extent"]), detections["logit"].clip(-8, 8)
    stray = np.minimum(abs(place - ahead), abs(place - detections["step"] * rounds - last) + 1)
    cost = stray / (8 + 0.3 * np.minimum(size, last_size) + 0.3 * abs(ahead - last))
    unlike = _unlikeness(size, shade, last_size, last_shade)
    may_jump = (
        (((count == 1) & ((rounds == 1) | (size < 9))) | is_slow) & (np.minimum(lately, logit) > -1.5) & (unlike < 1)
    )
    may_dart = (count == 1) & (rounds == 1) & (np.count_nonzero(logit > -1.5) <= 4)
    jump = abs(place - ahead) / (np.where(may_dart, 420, 110) + 3 * size)
    cost = np.where(cost <= 1, cost, np.where(may_jump & (jump <= 1), 2 + jump, np.inf))
    fits = (tracks["number"] > 0) & (size <= 4 * last_size + 24) & (last_size <= 4 * size + 24)
    return np.where(fits, cost + unlike / 2 + rounds / 8 + 0.5 / count - (lately + logit) / 10, np.inf)


def crowds(past: Records, rounds: Whole, round_: int, own: Records) -> Values:
    """`past` has each track as it was seen in one of the `rounds`."""
    logits, here, memory = past["logit"], own[:, None], 1 - 0.96**round_
    kinds = [(logits > -2) & (logits <= -1), (logits > -1) & (logits <= 2), logits > 2]
    kinds.append((past["detections"] == 1) & (logits > -1))
    weights = ((here["zoom"] == past["zoom"]) & (here["number"] != past["number"])) * 0.96 ** (round_ - rounds)
    distances = abs(here["place"] - past["place"]) / here["zoom"]
    counts = np.hstack([(weights * (distances <= radius)) @ np.transpose(kinds) for radius in (32, 96, 288)])
    is_apart = (distances * here["zoom"] > _sizes(here["extent"])) & (distances < 400)
    weights = (is_apart & (logits > -2) & (here["number"] != past["number"])) * 0.96 ** (round_ - rounds)
    rivals = (weights * (past["surprise"] > here["usual_surprise"] - 0.25)).sum(axis=1)
    lead = own["usual_surprise"] - weights @ past["surprise"] / (weights.sum(axis=1) + 1)
    crowd = np.log1p(counts / memory) / 2, np.full(own.size, min(memory, 0.85))
    return np.column_stack([*crowd, np.log1p(3 * rivals / memory) / 2, lead, 3 * (own["usual_surprise"] - 1).clip(0)])


def features(seen: Records, times: Values, rounds: Whole, surprises: Values) -> Values:
    """Of one track's course and life, from all of its detections at once. It has two or more."""
    places, extents, steps, shades = (seen[name] for name in ("place", "extent", "step", "shade"))
    logits, sizes, zoom, count = seen["logit"].clip(-8, 8), _sizes(extents), seen["zoom"][-1], seen.size
    strides, gaps_s, gaps = np.diff(places), np.diff(times), np.diff(rounds)
    velocities, usually = _means(strides / gaps_s, 0.4), _means(logits, 0.12)
    strays = abs(strides - np.append(steps[0] * gaps[0], velocities[:-1] * gaps_s[1:]))
    extent = extents[0]
    for own, is_glimpse in zip(extents[1:], logits[1:] < usually[:-1] - 2, strict=True):
        extent += (0.05 if is_glimpse else 0.4) * (own - extent)
    size, travel, stride = (
        max(extent.real, extent.imag),
        abs(places - places[0]).max(),
        abs(velocities[-1]) * gaps_s[-1],
    )
    usual_stray, usual_strides = _means(strays[1:] if count > 2 else strays, 0.25)[-1], _means(strides, 0.08)

    def lasting(values: NDArray[np.inexact]) -> float:
        return float(abs(_means(values, 0.08)[-1]))

    lately = logits @ (0.6 ** np.arange(count)[::-1] * np.append(1, [0.4] * (count - 1)))
    lengths = min(travel, 200 * zoom), size, stride, strays[-1], usual_stray
    course = [
        *np.array([*logits[:-3:-1], lately, usually[-1], logits.max(), logits @ 0.9 ** (rounds[-1] - rounds) / 5]) / 4,
        *np.log1p(np.array([*lengths, _means(abs(strides / gaps - steps[1:]), 0.25)[-1]]) / zoom) / 2,
        *(np.log(min(count, 30)) / 2, 1 / count, count / (gaps.sum() + 1), np.log(gaps[-1])),
        np.log(np.clip(gaps_s[-1] / gaps[-1], 0.15, 3)) / 2,
        *(travel / (abs(strides).sum() + 4 * zoom), usual_stray / (stride + 2 * zoom)),
        _means(_unlikeness(sizes[1:], shades[1:], sizes[:-1], shades[:-1]), 0.25)[-1],
        np.arcsinh(shades[-1] / 30),
    ]
    life = [
        *(min(np.log2(zoom) / 2, 2), np.log(extent.real / extent.imag)),
        np.arcsinh(min(logits[::-1].cumsum().max(), 500) / 8) / 2,
        *(2 * abs(shades[0]) / (abs(shades).max() + 5), logits.clip(0).mean() / 4, np.log(min(count, 100)) / 3),
        *np.log1p(np.minimum([np.ptp(times), travel / size], 30)) / 2,
        *(lasting(ways) / (lasting(abs(ways)) + 0.2 * zoom) for ways in (strides, steps[1:])),
        lasting(abs(strides - usual_strides)) / (lasting(abs(strides)) + zoom),
        np.log1p(lasting(strides) / zoom) / 2,
        3 * lasting(np.minimum(abs(np.diff(extents)) / (abs(extents[:-1]) + 4), 2)),
        3 * lasting(abs(np.diff(shades)) / (abs(shades[1:]) + abs(shades[:-1]) + 5)),
        *(surprises[-1], lasting(surprises)),
    ]
    return np.array([*course, *life])


def _means(values: NDArray[np.inexact], least_weight: float) -> NDArray[np.inexact]:
    """Of the values so far: a plain mean, until the newest would weigh less than that."""
    means = values.copy()
    for at in range(1, values.size):
        means[at] = means[at - 1] + max(1 / (at + 1), least_weight) * (values[at] - means[at - 1])
    return means


def _unlikeness(size: Values, shade: Values, other_size: Values, other_shade: Values) -> Values:
    by_size = 2 * abs(size - other_size) / (size + other_size + 4)
    return np.asarray(by_size + abs(shade - other_shade) / (abs(shade) + abs(other_shade) + 20))


def _sizes(extents: Places) -> Values:
    return np.asarray(np.maximum(extents.real, extents.imag))
