import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.errors import TypingError

from farwatch.kernels.vectors import LANES, across, new_plane, repeat_ends, with_margins, within


@numba.njit
def picks(row, moved_by, found):
    repeat_ends(row)
    for x in across(found.shape[1]):
        found[0][x], found[1][x], found[2][x] = row[x - 1], row[x + moved_by], row[(x + 1) >> 1]
    for x in across(found.shape[1] // 2):
        found[3][x], found[4][x] = row[2 * x], row[2 * x + 1]


@numba.njit
def copy_within(source, target):
    for x in within(source.size):
        target[x] = source[x]


@given(st.integers(1, 200), st.integers(-5, 5))
def test_a_run_picks_what_each_of_its_places_would(width, moved_by):
    row, found, x = with_margins(np.arange(width, dtype=np.uint16)), new_plane((5, width), np.int32), np.arange(width)
    picks(row, moved_by, found)
    np.testing.assert_array_equal(found[:3], np.clip([x - 1, x + moved_by, (x + 1) >> 1], 0, width - 1))
    np.testing.assert_array_equal(found[3:, : width // 2], np.array([2 * x, 2 * x + 1])[:, : width // 2])


@given(st.integers(1, 200))
def test_neither_the_overshoot_nor_the_ends_of_a_row_reach_another_row(width):
    plane = new_plane((3, width), np.uint16)
    plane[1] = 7
    picks(plane[1], 0, new_plane((5, width), np.int32))
    assert plane.sum(axis=1).tolist() == [0, 7 * width, 0]
    assert plane[1].ctypes.data % 64 == 0


def test_runs_that_begin_alike_are_not_mistaken_for_each_other():
    @numba.njit
    def draw(row, found):
        for x in across(found.shape[1]):
            found[0][x], found[1][x] = row[x >> 2], row[x >> 3]

    draw(with_margins(np.arange(70)), found := new_plane((2, 70), np.int64))
    np.testing.assert_array_equal(found, np.arange(70) // [[4], [8]])


@given(st.integers(LANES, 200))
def test_within_touches_nothing_beyond_the_row(width):
    target = np.zeros(width + 2 * LANES, np.uint16)
    copy_within(np.ones(width, np.uint16), target[LANES:])
    assert np.flatnonzero(target).tolist() == [*range(LANES, LANES + width)]


def test_a_spread_run_cannot_be_stored_to():
    @numba.njit
    def scatter(row):
        for x in across(1):
            row[2 * x] = row[x]

    with pytest.raises(TypingError):
        scatter(np.zeros(256, np.uint16))
