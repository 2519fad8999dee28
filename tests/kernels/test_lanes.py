import numba
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.errors import TypingError

from farwatch.kernels.fixed import share, times_rate
from farwatch.kernels.lanes import i16, i32, leading_zeros, u16, u32


@numba.njit
def unsigned_results(a, b):
    left, right = u16(a), u16(b)
    return int(left + right), int(left * right), int(left - right), int(left >> 3), int(max(left, right)), left < right


@numba.njit
def signed_results(a, b):
    left, right = i16(a), i16(b)
    return int(left * right), int(left >> 3), int(min(left, right)), int(i32(left)), left < right


@given(st.integers(0, 65535), st.integers(0, 65535))
def test_unsigned_lanes_wrap_and_compare_without_a_sign(a, b):
    assert unsigned_results(a, b) == ((a + b) % 65536, a * b % 65536, (a - b) % 65536, a // 8, max(a, b), a < b)


@given(st.integers(-32768, 32767), st.integers(-32768, 32767))
def test_signed_lanes_wrap_shift_down_and_keep_their_sign_when_widened(a, b):
    assert signed_results(a, b) == ((a * b + 32768) % 65536 - 32768, a // 8, min(a, b), a, a < b)


def test_leading_zeros_are_counted_in_the_lanes_own_width():
    assert numba.njit(lambda a: (int(leading_zeros(u16(a))), int(leading_zeros(u32(a)))))(5) == (13, 29)


def test_leading_zeros_are_exact_where_a_float_would_round_up():
    zeros = numba.njit(lambda a: int(leading_zeros(u32(a))))
    values = {(1 << top) - (1 << low) for top in range(1, 33) for low in range(top)}
    assert {value: zeros(value) for value in values} == {value: 32 - value.bit_length() for value in values}


def test_lanes_of_two_types_do_not_mix():
    with pytest.raises(TypingError):
        numba.njit(lambda a: int(u16(a) + i32(a)))(1)


scaled = numba.njit(lambda value, rate_q17: int(times_rate(i32(value), i32(rate_q17))))


@given(st.integers(-(2**31), 2**31 - 1), st.integers(0, 2**16))
def test_times_rate_is_within_one_unit_for_every_int32(value, rate_q17):
    assert abs(scaled(value, rate_q17) - value * rate_q17 / 2**17) <= 1


@numba.njit
def shared_q8(residual, rate_q16, rest_q8):
    whole, rest = share(i16(residual), rate_q16, rest_q8)
    return 256 * int(whole) + int(rest)


@given(st.integers(-(2**15), 2**15 - 1), st.integers(0, 2**15 - 1), st.integers(0, 255))
def test_a_share_and_its_rest_lose_nothing_but_a_rounding_of_the_rest(residual, rate_q16, rest_q8):
    assert shared_q8(residual, rate_q16, rest_q8) == rest_q8 + ((residual * rate_q16 + 128) >> 8)
