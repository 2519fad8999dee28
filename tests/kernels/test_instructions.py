import numba
import numpy as np

from farwatch.kernels.instructions import high_product, normalised, weigh_two
from farwatch.kernels.vectors import across, new_plane, run_at, with_margins
from farwatch.tools.parity.trial import hard_values


def two_rows(lowest, highest, dtype):
    return with_margins(hard_values(np.random.default_rng(0), (2, 1000), lowest, highest, dtype))


def test_the_high_product_rounds_down():
    @numba.njit
    def multiply(rows, found):
        for x in across(found.size):
            found[x] = high_product(rows[0][x], rows[1][x])

    multiply(rows := two_rows(0, 2**16 - 1, np.uint16), found := new_plane((1000,), np.uint16))
    np.testing.assert_array_equal(found, rows.prod(axis=0, dtype=np.int64) >> 16)


def test_a_normalised_integer_has_the_bits_of_the_nearest_float():
    @numba.njit
    def normalise(row, found):
        for x in across(found.size):
            found[x] = normalised(row[x])

    normalise(row := two_rows(1, 2**31 - 1, np.int32)[0], found := new_plane((1000,), np.int32))
    np.testing.assert_array_equal(found.view(np.float32), row.astype(np.float32))


def test_two_rows_are_weighed_without_overflow():
    @numba.njit
    def weigh(rows, weights, found):
        for x in across(found.size):
            found[x] = weigh_two(rows[0][x], rows[1][x], weights[run_at(0, 2)])

    rows, weights = two_rows(-(2**15), 2**15 - 1, np.int16), np.int16([-32768, 32767])
    weigh(rows, weights, found := new_plane((1000,), np.int32))
    np.testing.assert_array_equal(found, weights.astype(np.int64) @ rows)
