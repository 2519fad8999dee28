"""Joining detections from round to round. Each track has a slot of one array, which holds all that is known of it."""

import math
from typing import Any

import numpy as np

from farwatch.kernels.detections import DETECTION, LIKELY_LOGIT, Numbers, Records, capped, size_of
from farwatch.kernels.history import Indices, Places
from farwatch.kernels.jit import inline, kernel, kernel_without_allocation

TRACK = np.dtype(
    [(name, np.int64) for name in ("number", "detections", "rounds", "missed_rounds", "gap_rounds")]
    + [(name, np.float64) for name in ("first_seen_at", "seen_at", "gap_s")]
    # Its latest detection
    + [(name, np.complex128) for name in ("place", "last_extent", "step")]
    + [(name, np.float64) for name in ("logit", "shade", "zoom", "surprise")]
    # What the network has made of it
    + [(name, np.float64) for name in ("before", "lately", "usually", "best", "fading_sum", "sum", "sum_in_favour")]
    # Its course
    + [(name, np.complex128) for name in ("origin", "velocity", "usual_stride", "usual_step")]
    + [(name, np.float64) for name in ("travel_px", "length_px", "stray_px", "usual_stray_px", "usual_misstep_px")]
    + [(name, np.float64) for name in ("usual_stride_px", "usual_step_px", "usual_swerve_px")]
    # Its looks
    + [("extent", np.complex128)]
    + [(name, np.float64) for name in ("unlikeness", "usual_growth", "usual_fading", "first_shade", "deepest_shade")]
    + [("usual_surprise", np.float64)]
)
"""A *stride* is the way from one detection to the next, and a *step* is the way that the network saw in its crops."""
SIGHTING = np.dtype(
    [("slot", np.intp), ("detections", np.int64), ("velocity", np.complex128), ("extent", np.complex128)]
    + [(name, np.float64) for name in ("travel_px", "lately")]
)
"""What a detection has made of its track."""

FREE = 0
"""The number of a slot that has no track."""
MOST_TRACKS = 512
"""About twice as many as a round has looks."""

_PATIENCE_ROUNDS, _PATIENCE_S = 2, 2.3  # the longer one is for a likely target: a strobe is dark for up to 2 s
_FOLLOWED_LOGIT = -1.0
_SLACK_PX, _JUMP_PX, _JUMP_SIZES = 8.0, 110.0, 3.0
_STROBE_PX = 9  # a larger thing does not vanish, and then turn up elsewhere
_DART_PX, _DART_RIVALS = 420.0, 4  # with so few rivals, a bird may have come this far since the round before
_MOST_GROWTH, _SIZE_SLACK_PX = 4.0, 24.0  # a walker under the shadow of a cloud is not that shadow
_LONG_MEMORY = 0.08  # the least weight of the newest detection, in a mean over a whole life
_MOST_SURPRISE = 1.6


@inline
def unlikeness(size: float, shade: float, other_size: float, other_shade: float) -> float:
    """0 for the same looks, and about 1 for three times the size or the opposite shade."""
    by_size = 2 * abs(size - other_size) / (size + other_size + 4)
    return by_size + abs(shade - other_shade) / (abs(shade) + abs(other_shade) + 20)


@inline
def _expected(track: Any, now: float) -> Any:
    if track.detections == 1:
        return track.place + track.step * (track.missed_rounds + 1)
    return track.place + track.velocity * (now - track.seen_at)


@kernel
def awaited(tracks: Records, now: float) -> tuple[Places, Numbers]:
    """Where the tracks are expected that are worth a look with or without a peak, and their sizes. Likeliest first."""
    places, sizes, logits, count = np.empty(tracks.size, np.complex128), np.empty(tracks.size), np.empty(tracks.size), 0
    for track in tracks:
        if track.number != FREE and track.missed_rounds <= _PATIENCE_ROUNDS and track.lately > _FOLLOWED_LOGIT:
            at = count
            while at and logits[at - 1] < track.lately:
                places[at], sizes[at], logits[at] = places[at - 1], sizes[at - 1], logits[at - 1]
                at -= 1
            places[at], sizes[at], logits[at] = _expected(track, now), size_of(track.extent), track.lately
            count += 1
    return places[:count], sizes[:count]


@kernel_without_allocation
def pairing_costs(tracks: Records, detections: Records, now: float, is_slow: bool, costs: Numbers) -> None:
    """Fill tracks × detections, with infinity where one cannot continue the other."""
    rivals = 0
    for detection in detections:
        rivals += detection.logit > LIKELY_LOGIT
    for slot in range(tracks.size):
        track: Any = tracks[slot]
        is_new, rounds, expected = track.detections == 1, track.missed_rounds + 1, _expected(track, now)
        jump_px = _DART_PX if is_new and rounds == 1 and rivals <= _DART_RIVALS else _JUMP_PX
        last_size, way_px = size_of(track.last_extent), length_of(expected - track.place)
        for column in range(detections.size):
            seen: Any = detections[column]
            size, logit, stray = size_of(seen.extent), capped(seen.logit), length_of(seen.place - expected)
            unlike = unlikeness(last_size, track.shade, size, seen.shade)
            # It is where the track was heading, or the network says that it came from where the track was.
            cost = min(stray, length_of(seen.place - seen.step * rounds - track.place) + 1)
            cost /= _SLACK_PX + 0.3 * min(size, last_size) + 0.3 * way_px
            if cost > 1:
                # With no course to go by, or a long time between frames, a thing that looks the same may have jumped.
                has_reason = is_slow or (is_new and (rounds == 1 or size < _STROBE_PX))
                may_jump = has_reason and min(track.lately, logit) > LIKELY_LOGIT and unlike < 1
                jump = stray / (jump_px + _JUMP_SIZES * size)
                cost = 2 + jump if may_jump and jump <= 1 else np.inf
            cost += unlike / 2 + rounds / 8 + 0.5 / track.detections - (track.lately + logit) / 10
            is_other_size = max(size, last_size) > _MOST_GROWTH * min(size, last_size) + _SIZE_SLACK_PX
            costs[slot, column] = np.inf if track.number == FREE or is_other_size else cost


@inline
def length_of(way: complex) -> float:
    """As `abs`, whose guard against overflow takes ten times as long."""
    return math.sqrt(way.real**2 + way.imag**2)


@inline
def _note(track: Any, seen: Any, surprise_scale: tuple[float, float, float], now: float) -> None:
    """In every profile, surprise is 0 at the least score that gets a look, and 1 at the threshold."""
    resting, least, threshold = surprise_scale
    rise, full_rise = max((seen.score - resting) / (least - resting), 1.0), (threshold - resting) / (least - resting)
    track.surprise = min(math.log(rise) / math.log(full_rise), _MOST_SURPRISE)
    track.place, track.last_extent, track.step = seen.place, seen.extent, seen.step
    track.logit, track.shade, track.zoom = capped(seen.logit), seen.shade, seen.zoom
    track.seen_at, track.missed_rounds = now, 0


@inline
def _begin(track: Any, number: int) -> None:
    """From its first detection, which has been noted."""
    track.number, track.first_seen_at, track.origin, track.extent = (
        number,
        track.seen_at,
        track.place,
        track.last_extent,
    )
    track.detections = track.rounds = track.gap_rounds = 1
    track.before = track.lately = track.usually = track.best = track.fading_sum = track.sum = track.logit
    track.sum_in_favour = max(track.logit, 0.0)
    track.first_shade = track.deepest_shade = abs(track.shade)
    track.usual_step, track.usual_step_px, track.usual_surprise = track.step, length_of(track.step), track.surprise
    track.velocity = track.usual_stride = 0j
    track.gap_s = track.travel_px = track.length_px = track.stray_px = track.usual_stray_px = 0.0
    track.usual_misstep_px = track.usual_stride_px = track.usual_swerve_px = 0.0
    track.unlikeness = track.usual_growth = track.usual_fading = 0.0


@inline
def _extend_course(track: Any, seen: Any, now: float) -> None:
    stride, count = seen.place - track.place, track.detections
    recent, lasting = max(1 / count, 0.25), max(1 / count, _LONG_MEMORY)
    track.gap_s, track.gap_rounds = now - track.seen_at, track.missed_rounds + 1
    track.stray_px = length_of(seen.place - _expected(track, now))
    track.usual_stray_px += max(1 / max(count - 1, 1), 0.25) * (track.stray_px - track.usual_stray_px)
    misstep_px = length_of(stride * (1 / track.gap_rounds) - seen.step)
    track.usual_misstep_px += recent * (misstep_px - track.usual_misstep_px)
    track.velocity += max(recent, 0.4) * (stride * (1 / track.gap_s) - track.velocity)
    track.length_px += length_of(stride)
    track.travel_px = max(track.travel_px, length_of(seen.place - track.origin))
    track.usual_stride += lasting * (stride - track.usual_stride)
    track.usual_stride_px += lasting * (length_of(stride) - track.usual_stride_px)
    track.usual_swerve_px += lasting * (length_of(stride - track.usual_stride) - track.usual_swerve_px)
    track.usual_step += lasting * (seen.step - track.usual_step)
    track.usual_step_px += lasting * (length_of(seen.step) - track.usual_step_px)


@inline
def _extend_looks(track: Any, seen: Any) -> None:
    recent, lasting = max(1 / track.detections, 0.25), max(1 / track.detections, _LONG_MEMORY)
    unlike = unlikeness(size_of(track.last_extent), track.shade, size_of(seen.extent), seen.shade)
    track.unlikeness += recent * (unlike - track.unlikeness)
    is_glimpse = capped(seen.logit) < track.usually - 2  # of a part, which must not shrink the whole
    track.extent += (0.05 if is_glimpse else 0.4) * (seen.extent - track.extent)
    growth = length_of(seen.extent - track.last_extent) / (length_of(track.last_extent) + 4)
    track.usual_growth += lasting * (min(growth, 2.0) - track.usual_growth)
    fading = abs(seen.shade - track.shade) / (abs(seen.shade) + abs(track.shade) + 5)
    track.usual_fading += lasting * (fading - track.usual_fading)
    track.deepest_shade = max(track.deepest_shade, abs(seen.shade))


@inline
def _extend_evidence(track: Any, before: float) -> None:
    """With its latest detection, which has been noted."""
    logit = track.logit
    track.detections, track.rounds = track.detections + 1, track.rounds + track.gap_rounds
    track.before, track.best = before, max(track.best, logit)
    track.lately += 0.4 * (logit - track.lately)
    track.usually += max(1 / track.detections, 0.12) * (logit - track.usually)
    track.fading_sum = 0.9**track.gap_rounds * track.fading_sum + logit
    track.sum = max(track.sum, 0.0) + logit  # a poor start is not held against it for ever
    track.sum_in_favour += max(logit, 0.0)
    track.usual_surprise += max(1 / track.detections, _LONG_MEMORY) * (track.surprise - track.usual_surprise)


@inline
def _slot_for_new(tracks: Any, now: float) -> int:
    """The first that is free, or else that of the least likely track that has not been seen in this round."""
    slot, least = 0, np.inf
    for other in range(tracks.size):
        if tracks[other].number == FREE:
            return other
        if tracks[other].seen_at < now and tracks[other].lately < least:
            slot, least = other, tracks[other].lately
    return slot


@kernel_without_allocation
def advance(
    tracks: Records,
    detections: Records,
    pairs: Indices,
    surprise_scale: tuple[float, float, float],
    now: float,
    first_number: int,
    sightings: Records,
) -> int:
    """Take one round, and fill a sighting for each detection. Return how many slots lie up to the last in use.

    `pairs` are flat indices into tracks × detections, the likeliest first. `tracks` has a slot to spare for each
    detection, unless it has `MOST_TRACKS`. A new track's number is `first_number` plus its detection's index.
    """
    for sighting in sightings:
        sighting.slot = -1
    for pair in pairs:
        slot, index = divmod(pair, detections.size)
        track: Any = tracks[slot]
        if track.seen_at < now and sightings[index]["slot"] < 0:
            sightings[index]["slot"], before = slot, track.logit
            _extend_course(track, detections[index], now)
            _extend_looks(track, detections[index])
            _note(track, detections[index], surprise_scale, now)
            _extend_evidence(track, before)
    used = 0
    for slot in range(tracks.size):
        track = tracks[slot]
        track.missed_rounds += track.seen_at < now
        is_awaited = track.lately > LIKELY_LOGIT and now - track.seen_at < _PATIENCE_S
        if track.missed_rounds > _PATIENCE_ROUNDS and not is_awaited:
            track.number = FREE
        used = used if track.number == FREE else slot + 1
    for index in range(detections.size):
        sighting = sightings[index]
        if sighting.slot < 0:
            sighting.slot = _slot_for_new(tracks, now)
            _note(tracks[sighting.slot], detections[index], surprise_scale, now)
            _begin(tracks[sighting.slot], first_number + index)
        track, used = tracks[sighting.slot], max(used, sighting.slot + 1)
        sighting.detections, sighting.velocity, sighting.extent = track.detections, track.velocity, track.extent
        sighting.travel_px, sighting.lately = track.travel_px, track.lately
    return used


def compile_all() -> None:
    tracks, detections = np.empty(0, TRACK), np.empty(0, DETECTION)
    awaited(tracks, 0.0)
    pairing_costs(tracks, detections, 0.0, False, np.empty((0, 0)))
    advance(tracks, detections, np.empty(0, np.intp), (0.0, 1.0, 2.0), 0.0, 1, np.empty(0, SIGHTING))
