"""What the judge is told beyond a track's last few seconds: its whole life, and the conditions of the view.

Every feature is of the order of 1. Sums, counts and lengths are capped where the training clips end.
"""

import math
from collections.abc import Sequence

from farwatch.edge.config.profiles import DEFAULT_PROFILE, PROFILES
from farwatch.edge.events.detections import Detection, Looks
from farwatch.kernels.tracking import LIKELY_LOGIT, capped

_LONG_MEMORY = 0.08  # the least weight of the newest round
_MEMORY_OF_OTHERS = 0.02  # the least weight of the newest detection
_FADING = 0.8  # what is left of a shake or a change of light after a round
_SPECK_PX, _MOST_SURPRISE = 7, 1.6


class Life:
    """Evidence that goes on adding up. A walker keeps a course and a shape for longer than any gust does."""

    FEATURES = 16

    def __init__(self, detection: Detection, logit: float, surprise: float) -> None:
        self._last, self._count, self._seconds = detection, 1, 0.0
        self._sum, self._sum_in_favour = logit, max(logit, 0)
        self._surprise = self._usual_surprise = surprise
        self._first_shade = self._deepest_shade = abs(detection.shade)
        self._usual_stride, self._usual_stride_px = 0j, 0.0
        self._usual_step, self._usual_step_px = detection.step, abs(detection.step)
        self._usual_swerve_px = self._usual_growth = self._usual_fading = 0.0

    def extend(self, detection: Detection, logit: float, surprise: float, stride: complex, seconds: float) -> None:
        weight, last = max(1 / self._count, _LONG_MEMORY), self._last
        self._last, self._count, self._seconds = detection, self._count + 1, self._seconds + seconds
        self._sum = max(self._sum, 0) + logit  # a poor start is not held against it for ever
        self._sum_in_favour += max(logit, 0)
        self._surprise = surprise
        self._usual_surprise += max(1 / self._count, _LONG_MEMORY) * (surprise - self._usual_surprise)
        self._usual_stride += weight * (stride - self._usual_stride)
        self._usual_stride_px += weight * (abs(stride) - self._usual_stride_px)
        self._usual_swerve_px += weight * (abs(stride - self._usual_stride) - self._usual_swerve_px)
        self._usual_step += weight * (detection.step - self._usual_step)
        self._usual_step_px += weight * (abs(detection.step) - self._usual_step_px)
        growth = abs(detection.extent - last.extent) / (abs(last.extent) + 4)
        self._usual_growth += weight * (min(growth, 2) - self._usual_growth)
        self._deepest_shade = max(self._deepest_shade, abs(detection.shade))
        fading = abs(detection.shade - last.shade) / (abs(detection.shade) + abs(last.shade) + 5)
        self._usual_fading += weight * (fading - self._usual_fading)

    def features(self, extent: complex, travel_px: float) -> list[float]:
        zoom, size = self._last.zoom, max(extent.real, extent.imag)
        return [
            min(math.log2(zoom) / 2, 2),
            math.log(extent.real / extent.imag),
            math.asinh(min(self._sum, 500) / 8) / 2,
            2 * self._first_shade / (self._deepest_shade + 5),  # dust swells into sight, and a walker does not
            self._sum_in_favour / self._count / 4,
            math.log(min(self._count, 100)) / 3,
            math.log1p(min(self._seconds, 30)) / 2,
            math.log1p(min(travel_px / size, 30)) / 2,
            abs(self._usual_stride) / (self._usual_stride_px + 0.2 * zoom),
            abs(self._usual_step) / (self._usual_step_px + 0.2 * zoom),
            self._usual_swerve_px / (self._usual_stride_px + zoom),
            math.log1p(abs(self._usual_stride) / zoom) / 2,
            3 * self._usual_growth,
            3 * self._usual_fading,
            self._surprise,
            self._usual_surprise,
        ]


class Conditions:
    """Shake makes specks flicker, new light leaves glare and ghosts, and one flake among many is no bird."""

    FEATURES = 8

    def __init__(self) -> None:
        self._profile = PROFILES[DEFAULT_PROFILE]
        self._shift: complex | None = None
        self._shake_px = self._share_relit = self._most_relit = 0.0
        self._specks = self._usual_specks = self._things = 0.0
        self._usual_log_size, self._usual_logit, self._seen = 0.0, 0.0, 0

    def update(self, looks: Looks, detections: Sequence[Detection]) -> None:
        self._profile = looks.profile
        shake_px = 0 if self._shift is None else min(abs(looks.shift - self._shift), 20)
        self._shift, self._shake_px = looks.shift, max(_FADING * self._shake_px, shake_px)
        self._share_relit, self._most_relit = looks.share_relit, max(_FADING * self._most_relit, looks.share_relit)
        likely = [detection for detection in detections if detection.logit > LIKELY_LOGIT]
        self._things, self._specks = len(likely), sum(detection.size < _SPECK_PX for detection in likely)
        for detection in likely:
            self._seen += 1
            weight = max(1 / self._seen, _MEMORY_OF_OTHERS)
            self._usual_log_size += weight * (math.log1p(detection.size) - self._usual_log_size)
            self._usual_logit += weight * (capped(detection.logit) - self._usual_logit)
        self._usual_specks += _LONG_MEMORY * (self._specks - self._usual_specks)

    def surprise_of(self, score: float) -> float:
        """On a scale that suits every profile: 0 for the least score that gets a look, and 1 at the threshold."""
        profile = self._profile
        least, threshold = profile.least - profile.resting, profile.threshold - profile.resting
        return min(math.log(max((score - profile.resting) / least, 1), threshold / least), _MOST_SURPRISE)

    def features(self, size_px: float, lately: float) -> list[float]:
        """The last two say how far a track stands out from all that looks like a target, as a walker does in snow."""
        counts = self._shake_px, self._specks, self._usual_specks, self._things
        return [
            *(math.log1p(min(count, 30)) / 2 for count in counts),
            self._share_relit,
            self._most_relit,
            math.log1p(size_px) - self._usual_log_size,
            (lately - self._usual_logit) / 2,
        ]
