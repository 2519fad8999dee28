import itertools

import numpy as np
import pytest

from farwatch.tools.calibration.limits import CONTRASTS, LEAST_FOUND, SIZES_PX, TRIES, Column, Trials


@pytest.mark.parametrize("at_once", [1, 12])
@pytest.mark.parametrize("chance", [0, 0.5, 0.8, 0.95, 1])
def test_the_tries_that_are_left_out_would_have_changed_no_limit(chance, at_once):
    random = np.random.default_rng(0)
    columns = [Column(3, "possible"), Column(3, "confirmed")]
    outcomes = {
        kind: [{column for column in columns if random.random() < chance} for _ in range(TRIES)]
        for kind in itertools.product(SIZES_PX, CONTRASTS)
    }
    expected = {column: [] for column in columns}
    for column, size in itertools.product(columns, SIZES_PX):
        found = {contrast: sum(column in each for each in outcomes[size, contrast]) for contrast in CONTRASTS}
        missed = max((contrast for contrast in CONTRASTS if found[contrast] < LEAST_FOUND), default=0)
        expected[column].append((size, min((each for each in CONTRASTS if each > missed), default=None)))

    trials = Trials(columns, random)
    while trials.waiting:
        trials.record([outcomes[kind].pop() for kind in trials.waiting[:at_once]])
    assert trials.limits() == expected
    assert any(outcomes.values())
