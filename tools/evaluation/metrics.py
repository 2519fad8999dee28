"""ROC figures from labelled chip scores. A chip fires when its score is strictly above the threshold."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.tools.evaluation.chips import NEGATIVE, POSITIVE, Labels, Scores

RESAMPLES = 2000
PERMUTATIONS = 10_000

Counts = NDArray[np.int64]
Interval = tuple[float, float]


class Sample(NamedTuple):
    """The scores of target chips and of empty chips, each in rising order."""

    positives: Scores
    negatives: Scores

    @property
    def has_both(self) -> bool:
        return bool(self.positives.size and self.negatives.size)


def split_scores(scores: Scores, labels: Labels) -> Sample:
    return Sample(np.sort(scores[labels == POSITIVE]), np.sort(scores[labels == NEGATIVE]))


def pool(samples: Sequence[Sample]) -> Sample:
    """Join clips, so that one threshold must serve them all."""
    return Sample(*(np.sort(np.concatenate(side)) for side in zip(*samples, strict=True)))


def auc(sample: Sample) -> float:
    """The area under the ROC curve, from ranks, with ties counted as half. NaN if either side is empty."""
    return _wins(*sample) / (sample.positives.size * sample.negatives.size) if sample.has_both else math.nan


def threshold_at(sample: Sample, false_alarm_rate: float) -> float:
    """The lowest threshold that at most this share of the empty chips exceed."""
    count = sample.negatives.size
    return float(sample.negatives[count - 1 - _allowed(np.array(count), false_alarm_rate)]) if count else math.nan


def detection_rate(sample: Sample, false_alarm_rate: float) -> float:
    """The share of target chips above `threshold_at`. NaN if either side is empty."""
    return float(np.mean(sample.positives > threshold_at(sample, false_alarm_rate))) if sample.has_both else math.nan


def roc_curve(sample: Sample, points: int = 300) -> tuple[Scores, Scores]:
    """Return false-alarm and detection rates along the curve, dense enough for a linear or a logarithmic axis."""
    count = sample.negatives.size
    ranks = np.concatenate([np.geomspace(1, count, points), np.linspace(1, count, points)]).astype(int)
    scores = np.unique(sample.negatives[count - ranks])
    # Both ends of each tie, so that the area under the line is the AUC.
    thresholds = np.sort(np.concatenate([[-np.inf, np.inf], scores, np.nextafter(scores, -np.inf)]))[::-1]
    return _above(sample.negatives, thresholds) / count, _above(sample.positives, thresholds) / sample.positives.size


def resample_clips(clips: int) -> Counts:
    """Return how often each clip is drawn in each bootstrap resample. Every method gets the same draws."""
    return np.random.default_rng(0).multinomial(clips, np.full(clips, 1 / clips), RESAMPLES)


def resampled_auc(samples: Sequence[Sample], draws: Counts) -> Scores:
    """The pooled AUC of each resample."""
    wins = np.array([[_wins(one.positives, other.negatives) for other in samples] for one in samples])
    positives, negatives = _totals(samples, draws)
    return _ratio(((draws @ wins) * draws).sum(axis=1), positives * negatives.astype(float))


def resampled_detection_rate(samples: Sequence[Sample], draws: Counts, false_alarm_rate: float) -> Scores:
    """The pooled detection rate of each resample, at that resample's own threshold."""
    positives, negatives = _totals(samples, draws)
    candidates = np.unique(np.concatenate([[np.inf], *(sample.negatives for sample in samples)]))

    def fired(sides: list[Scores], thresholds: Scores) -> Counts:
        return np.array(sum(draws[:, clip] * _above(side, thresholds) for clip, side in enumerate(sides)))

    # One bisection for all resamples at once, so that none has to be pooled and sorted.
    low, high = np.zeros(len(draws), int), np.full(len(draws), candidates.size - 1)
    while (low < high).any():
        middle = (low + high) // 2
        fits = fired([s.negatives for s in samples], candidates[middle]) <= _allowed(negatives, false_alarm_rate)
        low, high = np.where(fits, low, middle + 1), np.where(fits, middle, high)
    return _ratio(fired([s.positives for s in samples], candidates[high]), positives * (negatives > 0))


def resampled_mean(values: Scores, draws: Counts) -> Scores:
    """The mean of one figure per clip in each resample, leaving out the clips where it is NaN."""
    return _ratio(draws @ np.nan_to_num(values), draws @ np.isfinite(values))


def interval(resampled: Scores) -> Interval:
    """The central 95% of the resamples that have a value."""
    values = resampled[np.isfinite(resampled)]
    low, high = np.percentile(values, [2.5, 97.5]) if values.size else (math.nan, math.nan)
    return float(low), float(high)


def permutation_p(differences: Scores, seed: int = 0) -> float:
    """The two-sided p-value of a mean paired difference, from flipping the sign of each pair at random."""
    rng = np.random.default_rng(seed)
    observed = abs(differences.sum()) * (1 - 1e-9)  # so that rounding cannot break a tie
    flipped = (rng.choice([-1.0, 1.0], (100, differences.size)) @ differences for _ in range(PERMUTATIONS // 100))
    return (1 + sum(int((np.abs(sums) >= observed).sum()) for sums in flipped)) / (PERMUTATIONS + 1)


def _wins(positives: Scores, negatives: Scores) -> float:
    return float(sum(np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))) / 2


def _above(rising: Scores, thresholds: Scores) -> Counts:
    return rising.size - np.searchsorted(rising, thresholds, "right")


def _allowed(negatives: Counts, false_alarm_rate: float) -> Counts:
    return np.floor(negatives * false_alarm_rate + 1e-9).astype(np.int64)


def _totals(samples: Sequence[Sample], draws: Counts) -> tuple[Counts, Counts]:
    sizes: Counts = np.array([(sample.positives.size, sample.negatives.size) for sample in samples])
    return draws @ sizes[:, 0], draws @ sizes[:, 1]


def _ratio(top: Scores | Counts, bottom: Scores | Counts) -> Scores:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))
