"""Polynomials in 16-bit lanes, so that a vector holds twice as many values as with those of `fixed`."""

from farwatch.kernels.instructions import high_product
from farwatch.kernels.jit import inline, kernel_without_allocation
from farwatch.kernels.lanes import i32, leading_zeros, u16
from farwatch.kernels.planes import I32
from farwatch.kernels.vectors import across

_ROOT_RISE_Q16, _ROOT_OF_A_QUARTER_Q16 = (21233, 48423, 52444, 64710), 32776  # a minimax fit to sqrt(1/4 + x)


@inline
def alternating(coefficients: tuple[int, ...], x_q16: int) -> int:
    """A polynomial in -x by Horner's rule, highest power first. Every partial sum must fit uint16."""
    total = u16(coefficients[0])
    for k in range(1, len(coefficients)):
        total = coefficients[k] - high_product(total, x_q16)
    return total


@inline
def square_root(value_q15: int) -> int:
    """Of an int32 that is not negative, in Q15 too, to within 0.04% or three units."""
    half_zeros = (leading_zeros(value_q15 | 1) - 1) >> 1
    above_q16 = u16(value_q15 << 2 * half_zeros >> 15) - (1 << 14)  # the mantissa is from 1/4 to 1
    root_q16 = _ROOT_OF_A_QUARTER_Q16 + high_product(alternating(_ROOT_RISE_Q16, above_q16), above_q16)
    return min(value_q15, 1) * (i32(root_q16) << 7 >> half_zeros)


@kernel_without_allocation
def square_root_row(values_q15: I32, roots_q15: I32) -> None:
    for x in across(values_q15.size):
        roots_q15[x] = square_root(values_q15[x])
