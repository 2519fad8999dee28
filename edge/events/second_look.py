"""From a detector's cells to judged tracks. Surprise says where to look, and the network says what is there."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.detector.detector import Detector
from farwatch.edge.events.attention import Attention
from farwatch.edge.events.detections import Looks, shades_of
from farwatch.edge.events.following import Follower
from farwatch.edge.events.network import Network
from farwatch.edge.events.peaks import NO_PEAKS, Peaks
from farwatch.edge.events.strictness import CONFIRMING_LOG_ODDS
from farwatch.edge.events.tracks import Track
from farwatch.edge.events.zones import IGNORED, ZoneMap
from farwatch.edge.events.zooms import zooms_for
from farwatch.edge.frame import Box, Frame, Pixels


@dataclass(frozen=True)
class Round:
    """What one round of looks found. It does not depend on the threshold, so finders can share it."""

    now: float
    frames: int
    """Since the round before."""
    chip_scores: NDArray[np.float64]
    patches: Callable[[Box], tuple[Pixels, Pixels]]
    """Gives a part of the steady picture, as it is now and as it usually is. It is valid until the next frame."""
    tracks: list[Track]
    """Those that were seen, the likeliest first."""
    ignored: list[Track] = field(default_factory=list)
    """The same in ignored zones, when asked to explain."""
    peaks: Peaks = NO_PEAKS
    """At a zoom of 1, with those that got no look."""
    skipped: int = 0
    """How many of those the budget had no look for."""
    shift: complex = 0j
    confirming_log_odds: float = CONFIRMING_LOG_ODDS
    """For the model that judged."""
    samples: tuple[Looks, Pixels] | None = None
    """The looks and their crops of luma, which training learns from."""


class Interest(NamedTuple):
    """What the config asks the second look to follow."""

    zones: ZoneMap
    plain_score: float
    """Surprise over this is followed whatever the network says: for near misses, and for `min_travel_px = 0`."""


class SecondLook:
    def __init__(self, detector: Detector, *, explain: bool = False, budget: int | None = None) -> None:
        """With `explain`, ignored zones get looks of their own, only to say what was rejected there."""
        self._detector, self._explain, self._budget, self._frames = detector, explain, budget, 0
        self._zooms = zooms_for(detector.width, detector.height)
        self._profile = PROFILES[detector.settings.profile]
        self._attention: Attention
        self._learned: Callable[[], object] = lambda: None

    def forget_tracks(self) -> None:
        """Nothing is followed across a break in the stream."""
        self._watched, self._ignored = Follower(self._profile), Follower(self._profile)

    def update(
        self, frame: Frame, now: float, chip_scores: NDArray[np.float64], network: Network, interest: Interest
    ) -> Round | None:
        """Take every frame that the detector has scored. Most give no round, if they come fast."""
        zooms = self._zooms if network.can_zoom else [1]
        if self._learned() is not self._detector.model or self._attention.zooms != zooms:
            self._learned = weakref.ref(self._detector.model)
            self._attention = Attention(self._detector, zooms, self._budget)
            self.forget_tracks()
        attention, zones = self._attention, interest.zones
        self._frames += 1
        if not attention.is_due(now, chip_scores):
            return None
        frames, self._frames = self._frames, 0

        spare = NO_PEAKS
        if self._explain:
            ignored_peaks = attention.peaks(chip_scores, zones.layers == IGNORED)
            spare = attention.choose(ignored_peaks, *self._ignored.tracker.awaited(now))
        peaks = attention.peaks(chip_scores, zones.watched)
        chosen = attention.choose(peaks, *self._watched.tracker.awaited(now))
        crops = attention.crops(frame, Peaks.joined([chosen, spare]) if self._explain else chosen)
        if self._detector.learning:
            return None

        count = chosen.places.size
        # A look can lie just outside a zone, and its target inside.
        are_watched = None if zones.watched is None else zones.are_watched
        looks = self._look(now, chosen, [planes[:count] for planes in crops], network)
        tracks = self._watched.follow(looks, interest.plain_score, network.judge, are_watched)
        ignored = []
        if self._explain:
            spare_looks = self._look(now, spare, [planes[count:] for planes in crops], network)
            ignored = self._ignored.follow(spare_looks, interest.plain_score, network.judge, zones.are_ignored)
        finest = peaks.finest
        return Round(
            now=now,
            frames=frames,
            chip_scores=chip_scores,
            patches=attention.patches,
            tracks=tracks,
            ignored=ignored,
            peaks=finest,
            skipped=max(finest.places.size - chosen.finest_count, 0),
            shift=attention.shift,
            confirming_log_odds=network.confirming_log_odds,
            samples=(looks, crops[0][:count]),
        )

    def _look(self, now: float, peaks: Peaks, crops: list[Pixels], network: Network) -> Looks:
        """Of luma and chroma, the one that shows a target best speaks for each peak."""
        outputs, shades = network.look(crops[0]), shades_of(crops[0])
        for planes in crops[1:]:
            own_outputs, own_shades = network.look(planes), shades_of(planes)
            is_better = own_outputs[:, 0] > outputs[:, 0]
            outputs[is_better], shades[is_better] = own_outputs[is_better], own_shades[is_better]
        attention = self._attention
        conditions = attention.zooms[-1], self._profile, attention.shift, attention.share_relit()
        return Looks(now, peaks, outputs, shades, *conditions)
