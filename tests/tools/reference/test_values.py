"""The float reference against values that were worked out with SciPy and by numerical integration."""

import numpy as np
import pytest
from scipy import integrate, stats

from farwatch.tools.reference import far, gamma, surprise


@pytest.mark.parametrize(
    ("mean", "sample", "bits"),
    [
        (5, 5, 0.041808901),
        (5, 6, 0.084657099),
        (5, 10, 0.749270039),
        (5, 30, 10.228888945),
        (5, 260, 212.131484346),
        (30, 5, 3.807147369),
        (30, 30, 0.041036901),
        (100, 101, 0.043091663),
        (100, 120, 0.637127654),
        (260, 5, 47.469439293),
        (260, 260, 0.040900166),
    ],
)
def test_poisson_surprise(mean, sample, bits):
    assert surprise.surprise(mean, sample) == pytest.approx(bits, abs=2e-9)


def test_divergence_without_decay():
    assert gamma.divergence((5, 2), (2, 1)) == pytest.approx(0.226593536, abs=1e-9)


def exact_ring(maps):
    """The paper's neighbourhood mean, with its 2,000 taps."""
    return surprise.weighted_mean(maps, np.ones(maps.shape[-2:]), surprise.ring_weights(np.arange(-26.0, 27)))


def one_cell():
    samples = np.full((16, 16), 5.0)
    samples[8, 8] = 30
    return samples


@pytest.mark.parametrize(
    ("frames", "cell", "scores"),
    [
        ([5, 30, 30, 30], (3, 4), [0.358278, 0.741803, 0.811714, 0.842291]),
        ([5, 30, 5, 5], (3, 4), [0.358278, 0.741803, 0.579149, 0.501496]),
        ([5, *[one_cell()] * 3], (8, 8), [0.358278, 0.756994, 0.850537, 0.918526]),
        ([5, *[one_cell()] * 3], (0, 0), [0.358278, 0.358185, 0.358155, 0.358128]),
    ],
)
@pytest.mark.parametrize(("ring", "tolerance"), [(exact_ring, 1e-6), (surprise.block_ring, 2e-3)])
def test_chain(frames, cell, scores, ring, tolerance, monkeypatch):
    monkeypatch.setattr(surprise, "block_ring", ring)
    chain = surprise.Chain((16, 16))
    found = [chain.update(np.full((16, 16), samples, float))[cell] for samples in frames]
    assert found == pytest.approx(scores, abs=tolerance)


@pytest.mark.parametrize("z", [1, 30, 200])
def test_fars_score_is_the_divergence_of_two_beliefs_about_a_precision(z):
    prior, posterior = (stats.gamma(50, scale=1 / rate) for rate in (50, 50 + z / 2))
    nats, _ = integrate.quad(lambda p: posterior.pdf(p) * (posterior.logpdf(p) - prior.logpdf(p)), 0.01, 4)
    assert far.surprise(np.log2(1 + z)) == pytest.approx(nats / np.log(2), rel=1e-6)
