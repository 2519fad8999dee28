import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

from farwatch.edge.errors import FarwatchError, InputError
from farwatch.tools.calibration.budget import parse_budget
from farwatch.tools.calibration.candidates import FACTORS, Candidate, Counts
from farwatch.tools.calibration.choice import choose, upper_limit

DAY_S = 86400


@pytest.mark.parametrize("text", ["48/day", "2/h", " 2 / Hour ", "2 per hour", "2 an hour", "336/week", "2.0/hours"])
def test_spellings_of_one_budget(text):
    assert parse_budget(text).per_second == pytest.approx(2 / 3600)


@pytest.mark.parametrize(
    "text", ["", "2", "0/day", "-1/day", "nan/day", "1,000/day", "2/m", "2/fortnight", "9" * 400 + "/d"]
)
def test_a_bad_budget_names_the_option(text):
    with pytest.raises(InputError, match="--false-events"):
        parse_budget(text)


@pytest.mark.parametrize("count", [0, 1, 5, 100])
def test_the_upper_limit_is_close_to_the_exact_one(count):
    assert upper_limit(count) == pytest.approx(chi2.ppf(0.95, 2 * count + 2) / 2, rel=0.01)


def counted(counts, seconds):
    return Counts(
        [Candidate(factor, count) for factor, count in zip(FACTORS, [*counts] + [0] * 99, strict=False)], seconds
    )


def test_long_footage_gives_a_measured_threshold():
    assert choose(counted([90, 40, 14, 9, 2], 10 * DAY_S), parse_budget("2/day")) == (FACTORS[3], False, True)


def test_a_low_threshold_is_not_chosen_because_its_patches_merge_or_flood():
    counts = counted([0, 1, 40, 2, 2], 10 * DAY_S)
    assert choose(counts, parse_budget("2/day")).factor == FACTORS[3]
    counts.candidates[3].flooded = True
    assert choose(counts, parse_budget("2/day")).factor == FACTORS[4]


def test_short_and_quiet_footage_keeps_the_default():
    assert choose(counted([], 60), parse_budget("2/day")) == (1, True, True)


def test_footage_with_a_real_target_is_refused():
    with pytest.raises(FarwatchError, match="no real target"):
        choose(counted([1] * len(FACTORS), 60), parse_budget("2/day"))


@given(st.lists(st.integers(0, 50), max_size=len(FACTORS) - 1), st.floats(5, 1e6))
def test_a_tighter_budget_never_gives_a_lower_threshold(counts, seconds):
    budgets = map(parse_budget, ("1/s", "1/min", "1/hour", "1/day", "1/month"))
    factors = [choose(counted(counts, seconds), budget).factor for budget in budgets]
    assert factors == sorted(factors)


@pytest.mark.parametrize(("counts", "factor"), [([12, 5, 1], FACTORS[7]), ([3, 2, 1], FACTORS[4])])
def test_a_guess_goes_four_steps_past_a_clear_tail_and_one_past_a_few_events_and_admits_it(counts, factor):
    assert choose(counted(counts, 30), parse_budget("2/day")) == (pytest.approx(factor), True, False)


@pytest.mark.parametrize("fall", [0.15, 0.25, 0.4])
def test_an_extrapolated_threshold_mostly_meets_the_budget_when_the_tail_is_geometric(fall):
    """Four hours of a scene that gives 300 events a day at the lowest candidate."""
    random, met = np.random.default_rng(0), []
    for _ in range(200):
        reached = random.geometric(1 - fall, random.poisson(300 / 6))
        counts = [np.count_nonzero(reached > candidate) for candidate in range(len(FACTORS) - 1)]
        choice = choose(counted(counts, DAY_S / 6), parse_budget("2/day"))
        assert choice.extrapolated
        met.append(300 * fall ** (2 * np.log2(choice.factor / FACTORS[0])) <= 2)
    assert np.mean(met) >= 0.8
