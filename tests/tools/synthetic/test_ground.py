import numpy as np
import pytest

from farwatch.tools.synthetic.ground import add_noise


def test_noise_has_its_deviation_and_clips():
    rng = np.random.default_rng(0)
    noisy = add_noise(np.full((200, 200, 3), 128, np.uint8), 10, rng)
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 10), abs=0.1)
    assert add_noise(np.zeros((99, 99), np.uint8), 5, rng).max() < 30
