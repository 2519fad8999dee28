import itertools

import numpy as np
import pytest

from farwatch.tools.calibration.limits import CONTRASTS, LEAST_FOUND, SIZES_PX, TRIES, Trials


@pytest.mark.parametrize("at_once", [1, 12])
@pytest.mark.parametrize("chance", [0, 0.5, 0.8, 0.95, 1])
def test_the_tries_that_are_left_out_would_have_changed_no_limit(chance, at_once):
    random = np.random.default_rng(0)
    outcomes = {kind: list(random.random(TRIES) < chance) for kind in itertools.product(SIZES_PX, CONTRASTS)}
    expected = []
    for size in SIZES_PX:
        missed = [contrast for contrast in CONTRASTS if sum(outcomes[size, contrast]) < LEAST_FOUND]
        expected.append((size, min((each for each in CONTRASTS if each > max(missed, default=0)), default=None)))

    trials = Trials(random)
    while trials.waiting:
        trials.record([outcomes[kind].pop() for kind in trials.waiting[:at_once]])
    assert trials.limits() == expected
    assert any(outcomes.values())
