import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from farwatch.tools.evaluation import metrics
from farwatch.tools.evaluation.metrics import Sample
from farwatch.tools.evaluation.summary import summarise


def sample(positives, negatives):
    return Sample(np.sort(np.array(positives, float)), np.sort(np.array(negatives, float)))


def tied_samples(least):
    scores = st.lists(st.integers(0, 12), min_size=least, max_size=30)
    return st.builds(sample, scores, scores)


@given(tied_samples(1))
def test_auc_agrees_with_scipy_and_with_the_drawn_curve(one):
    expected = mannwhitneyu(*one, method="asymptotic").statistic / (one.positives.size * one.negatives.size)
    false_alarms, detections = metrics.roc_curve(one)
    assert metrics.auc(one) == pytest.approx(expected)
    assert np.trapezoid(detections, false_alarms) == pytest.approx(expected)


def test_detection_is_strictly_above_the_lowest_allowed_threshold():
    one = sample([197, 197.5, 198, 300], range(200))
    assert metrics.threshold_at(one, 0.01) == 197
    assert metrics.detection_rate(one, 0.01) == 0.75
    assert metrics.detection_rate(one, 0.001) == 0.25


def test_a_saturated_score_finds_nothing():
    assert metrics.detection_rate(sample([1, 1], [0] * 98 + [1, 1]), 0.01) == 0


@given(st.lists(tied_samples(0), min_size=1, max_size=4))
def test_the_bootstrap_equals_pooling_each_resample(clips):
    draws = metrics.resample_clips(len(clips))[:8]
    pooled = [metrics.pool([clips[i] for i in np.repeat(range(len(clips)), counts)]) for counts in draws]
    np.testing.assert_allclose(metrics.resampled_auc(clips, draws), [metrics.auc(one) for one in pooled])
    expected = [metrics.detection_rate(one, 0.2) for one in pooled]
    np.testing.assert_allclose(metrics.resampled_detection_rate(clips, draws, 0.2), expected)


def test_the_permutation_test_matches_counting():
    assert metrics.permutation_p(np.full(5, 0.1)) == pytest.approx(2 / 2**5, abs=0.01)
    assert metrics.permutation_p(np.full(40, 0.1)) == 1 / 10_001
    assert metrics.permutation_p(np.zeros(9)) == 1


def test_pooling_uses_one_threshold_and_the_clip_mean_one_each():
    summary = summarise({"calm": sample([2, 2, 2], [1]), "wild": sample([6], [5]), "empty": sample([], [0])})
    assert summary.pooled["detection_at_1%"].value == 0.25
    assert (summary.pooled["detection_at_1%"].low, summary.pooled["detection_at_1%"].high) == (1 / 7, 1)
    assert summary.clip_mean["detection_at_1%"].value == 1
    assert math.isnan(summary.clips["empty"]["auc"])


def test_one_clip_has_no_interval():
    assert str(summarise({"only": sample([2], [1])}).pooled["auc"]) == "1.000"
