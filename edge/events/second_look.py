"""From a detector's cells to judged tracks. Surprise says where to look, and the network says what is there."""

import itertools
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import PROFILES, Profile
from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.attention import Attention
from farwatch.edge.events.detections import Detection, detections_of, shades_of
from farwatch.edge.events.network import Network
from farwatch.edge.events.peaks import NO_PEAKS, Peaks
from farwatch.edge.events.strictness import strictness_of
from farwatch.edge.events.tracks import Track, Tracker
from farwatch.edge.events.zones import IGNORED, ZoneMap
from farwatch.edge.frame import Box, Frame, Pixels

_SPECK_PX, _TRAVEL_PX, _LARGE_PX = 5, 10, 28
_FLAKE_PX, _FLAKES = 7, 4
_SHIMMER_STRICTNESS = 1 / 15  # noise and heat shimmer make specks that score up to this
_DOUBT_OF_LIGHT, _DOUBT_OF_FLAKES, _DOUBT_OF_SHIMMER = 2.5, 1.5, 3.0
_MOST_OUTLINES, _OUTLINE_REACH_CELLS = 16, 64


class Scene(Protocol):
    """The little that the event rules ask of the pixels."""

    def box(self, track: Track) -> Box:
        """Where a track that was just seen is in the frame."""

    def patches(self, box: Box) -> tuple[Pixels, Pixels]:
        """A part of the steady picture, as it is now and as it usually is."""


@dataclass(frozen=True)
class Round:
    """What one round of looks found. It does not depend on the threshold, so finders can share it."""

    now: float
    frames: int
    """Since the round before."""
    chip_scores: NDArray[np.float64]
    scene: Scene
    tracks: list[Track]
    """Those that were seen, the likeliest first."""
    ignored: list[Track] = field(default_factory=list)
    """The same in ignored zones, when asked to explain."""
    peaks: Peaks = NO_PEAKS
    """With those that got no look."""
    skipped: int = 0
    """How many peaks the budget had no look for."""
    shift: complex = 0j


class Interest(NamedTuple):
    """What the config asks the second look to follow."""

    zones: ZoneMap
    plain_score: float
    """Surprise over this is followed whatever the network says: for near misses, and for `min_travel_px = 0`."""


class SecondLook:
    def __init__(self, detector: Detector, *, explain: bool = False) -> None:
        """With `explain`, ignored zones get looks of their own, only to say what was rejected there."""
        self._detector, self._explain, self._frames = detector, explain, 0
        self._learned: Callable[[], object] = lambda: None

    def forget_tracks(self) -> None:
        """Nothing is followed across a break in the stream."""
        self._trackers = Tracker(), Tracker()

    def update(
        self, frame: Frame, now: float, chip_scores: NDArray[np.float64], network: Network, interest: Interest
    ) -> Round | None:
        """Take every frame that the detector has scored. Most give no round, if they come fast."""
        if self._learned() is not self._detector.model:  # the detector has begun a new scene
            self._learned = weakref.ref(self._detector.model)
            self._attention = Attention(self._detector)
            self.forget_tracks()
        attention, (tracker, ignored_tracker), zones = self._attention, self._trackers, interest.zones
        self._frames += 1
        if not attention.is_due(now, chip_scores):
            return None
        frames, self._frames = self._frames, 0
        ignored = attention.peaks(chip_scores, zones.layers == IGNORED) if self._explain else NO_PEAKS
        peaks = attention.peaks(chip_scores, zones.watched)
        chosen = attention.choose(peaks, tracker.expected(now))
        ignored = attention.choose(ignored, ignored_tracker.expected(now))
        crops, count = attention.crops(frame, np.concatenate([chosen.places, ignored.places])), len(chosen.places)
        if self._detector.learning:
            return None
        detections = _detections(chosen, [planes[:count] for planes in crops], network, interest)
        if zones.watched is not None:  # a look can lie just outside a zone, and its target inside
            places = np.array([detection.place for detection in detections], complex) + attention.shift
            detections = [*itertools.compress(detections, zones.sensitivity_at(places))]
        if attention.shift:  # the picture is steadied by whole pixels, and what is left over makes specks flicker
            detections = [detection for detection in detections if detection.size >= _SPECK_PX]
        tracks, ignored_tracks = _judged(tracker, detections, network, now), []
        _doubt_specks(tracks, PROFILES[self._detector.settings.profile])
        if tracks and attention.light_has_changed():  # then glare and the ghosts of the old light appear in place
            for track in tracks:
                has_travelled = track.travel_px >= max(_TRAVEL_PX, track.detection.size / 2)
                track.confidence -= _DOUBT_OF_LIGHT if has_travelled else np.inf
        if self._explain:
            detections = _detections(ignored, [planes[count:] for planes in crops], network, interest)
            detections = [each for each in detections if zones.is_ignored(each.place + attention.shift)]
            ignored_tracks = _judged(ignored_tracker, detections, network, now)
        found = tracks, ignored_tracks, peaks, max(len(peaks.places) - count, 0), attention.shift
        return Round(now, frames, chip_scores, _Pixels(self._detector, attention), *found)


def _doubt_specks(tracks: list[Track], profile: Profile) -> None:
    """A speck has no shape, so only its company and its surprise tell it from a flake or from shimmer."""
    specks = [track for track in tracks if track.detection.size < _FLAKE_PX]
    for track in tracks:
        is_tiny = max(track.extent.real, track.extent.imag) < _FLAKE_PX
        if is_tiny and strictness_of(track.detection.score, profile) < _SHIMMER_STRICTNESS:
            track.confidence -= _DOUBT_OF_SHIMMER
        elif len(specks) >= _FLAKES and track in specks:
            track.confidence -= _DOUBT_OF_FLAKES


def _detections(peaks: Peaks, crops: list[Pixels], network: Network, interest: Interest) -> list[Detection]:
    """Of luma and chroma, the one that shows a target best speaks for each peak."""
    if not peaks.places.size:
        return []
    outputs = np.array([network.look(planes) for planes in crops])
    shades = np.array([shades_of(planes) for planes in crops])
    best = outputs[..., 0].argmax(axis=0), np.arange(peaks.places.size)
    return detections_of(peaks, outputs[best], shades[best], interest.plain_score)


def _judged(tracker: Tracker, detections: list[Detection], network: Network, now: float) -> list[Track]:
    seen = tracker.update(detections, now)
    likely, features = tracker.describe(seen)
    for track, confidence in zip(likely, network.judge(features).tolist(), strict=True):
        track.confidence = confidence
    return sorted(seen, key=lambda track: -track.confidence)


class _Pixels:
    """Valid until the next frame."""

    def __init__(self, detector: Detector, attention: Attention) -> None:
        self._detector, self.patches = detector, attention.patches
        self._usual_threshold = PROFILES[detector.settings.profile].threshold
        self._shift, self._boxes, self._outlines = attention.shift, dict[Track, Box](), 0

    def box(self, track: Track) -> Box:
        if track not in self._boxes:
            centre, extent = track.detection.place + self._shift, track.extent
            box = Box.around(centre, extent)
            if track.is_likely and track.detection.score > self._usual_threshold and self._outlines < _MOST_OUTLINES:
                box, self._outlines = self._with_its_surprise(box), self._outlines + 1
            self._boxes[track] = box.within(self._detector.width, self._detector.height)
        return self._boxes[track]

    def _with_its_surprise(self, box: Box) -> Box:
        """A large target overflows the crops, so a box takes in the strong surprise that it touches."""
        cell_px, reach = self._detector.cell_px, _OUTLINE_REACH_CELLS
        x, y, width, height = (side // cell_px for side in box.within(self._detector.width, self._detector.height))
        left, top = max(x - reach, 0), max(y - reach, 0)
        cells = self._detector.model.cells[top : y + height + reach, left : x + width + reach]
        own = slice(y - top, y - top + height + 1), slice(x - left, x - left + width + 1)
        lit = cells > self._least_cell(float(self._detector.model.scores(cells[own]).max()))
        count, found = cv2.connectedComponents(cv2.dilate(lit.view(np.uint8), np.ones((3, 3), np.uint8)))
        labels, is_own = np.asarray(found, np.int32), np.zeros(count, bool)
        is_own[labels[own]] = True
        x, y, width, height = cv2.boundingRect((lit & is_own.take(labels)).view(np.uint8))
        patch = Box((left + x) * cell_px, (top + y) * cell_px, width * cell_px, height * cell_px)
        is_engulfed = box.size < _LARGE_PX and patch.size > 4 * box.size + 16  # by a beam or a shadow
        return box.union(patch) if width and not is_engulfed else box

    def _least_cell(self, top_score: float) -> int:
        resting = self._detector.resting
        return self._detector.model.highest_cell(max(self._usual_threshold, resting + (top_score - resting) / 8))
