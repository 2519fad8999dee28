"""Rounding, logarithms and powers, on lanes.

Logarithms and powers are short polynomials, not tables: NEON cannot gather, so a table would take the loop around it
out of the vector unit. The coefficients are minimax fits that are exact at both ends of an octave.
"""

from farwatch.kernels.instructions import high_product, normalised
from farwatch.kernels.jit import inline, kernel
from farwatch.kernels.lanes import i16, i32, leading_zeros, u16, u32
from farwatch.kernels.planes import I32, U16, U32
from farwatch.kernels.vectors import across

ONE_Q15 = 1 << 15
OCTAVE_Q11 = 1 << 11
HALF_Q8 = 1 << 7


@inline
def shift_rounded(lane: int, bits: int) -> int:
    """Divide by 2**bits, rounding half up. The value plus the half must fit its lane."""
    return (lane + ((1 << bits) >> 1)) >> bits


@inline
def clamp(lane: int, lowest: int, highest: int) -> int:
    return min(max(lane, lowest), highest)


@inline
def average(first: int, second: int) -> int:
    """Of two uint16, rounded up. This and the next are written in forms that LLVM keeps to 16 bits."""
    return u16((u32(first) + u32(second) + 1) >> 1)


@inline
def limited_difference(first: int, second: int) -> int:
    """Of two int16, as an int16. In Q8 it stops at ±128."""
    return i16(clamp(i32(first) - i32(second), -(1 << 15), (1 << 15) - 1))


@inline
def times_q12(first: int, second: int) -> int:
    """The product of two uint16 over 2**12, rounded. It is exact up to 2**15, and at least that beyond."""
    high, low = high_product(u16(first), u16(second)), u16(first) * u16(second)
    return (min(high, 1 << 11) << 4) + shift_rounded(low >> 1, 11)


@inline
def centred(grey_q8: int) -> int:
    """A uint16 as an int16, with mid-grey at 0. Differences stay as they were."""
    return i16(u16(grey_q8) + (1 << 15))


@inline
def share(residual: int, rate_q16: int, rest_q8: int) -> tuple[int, int]:
    """An int16 times a rate below 1/2, plus a rest from before. Return the whole units, and the new rest.

    Without the rest, a 16-bit mean would stop short of its input by half a unit over the rate.
    """
    whole = i16((i32(residual) * i32(i16(rate_q16))) >> 16)
    rests_q8 = shift_rounded((u16(residual) * u16(rate_q16)) >> 7, 1) + u16(rest_q8)
    return whole + i16(rests_q8 >> 8), rests_q8 & 255


@inline
def times_rate(value: int, rate_q17: int) -> int:
    """Any int32 times a rate from 0 to 1/2, to within one unit. Two 32-bit products cost less than one of 64."""
    low_part = shift_rounded(u32((value & 0x1FFFF) >> 1) * u32(rate_q17), 16)
    return (value >> 17) * rate_q17 + i32(low_part)


@inline
def moved_mean_q15(mean_q15: int, residual_q15: int, rate_q16: int) -> int:
    """For a residual within ±510 and a rate up to 1/2. It stops within 1/256 of a constant input, in one product."""
    return mean_q15 + shift_rounded(shift_rounded(residual_q15, 8) * i32(rate_q16), 8)  # 65,280 × 2**15 fits


@inline
def log2_q15(value: int) -> int:
    """log2 of a uint32, to within 0.0002. Zero is taken as one."""
    bits = max(u32(value), 1)
    zeros = leading_zeros(bits)
    fraction_q15 = i32((bits << zeros) >> 16) & 0x7FFF
    # Horner's rule. Each partial sum is below 2**16, so its product with the fraction fits.
    total_q15 = 10525 - shift_rounded(2691 * fraction_q15, 15)  # 0.32119, -0.08213
    total_q15 = shift_rounded(total_q15 * fraction_q15, 15) - 22210  # -0.67778
    total_q15 = shift_rounded(total_q15 * fraction_q15, 15) + 47144  # 1.43873
    return shift_rounded(total_q15 * fraction_q15, 15) + ((31 - i32(zeros)) << 15)


@inline
def _straight_log2(value: int, bits: int) -> int:
    """With a straight line across each octave (Mitchell's approximation). The result must fit a uint16."""
    return u16(normalised(i32(value)) >> (23 - bits)) - (127 << bits)


@inline
def _bend_q16(fraction_q16: int) -> int:
    """log2(1 + f) - f, as f (1 - f) (0.4229 - 0.1592 f)."""
    arch_q16, line_q16 = high_product(fraction_q16, -fraction_q16), 27713 - high_product(fraction_q16, u16(10433))
    return u16(high_product(arch_q16, line_q16))


@inline
def octaves_above_q11(root_q8: int, other_q16: int) -> int:
    """log2(root² / other) to within 0.006, or 0 if that is negative. The other is from 1 to below 2**31."""
    root_q12, other_q11 = _straight_log2(max(u16(root_q8), 1), 12), _straight_log2(other_q16, 11)
    square_q11 = root_q12 + shift_rounded(_bend_q16(root_q12 << 4), 4)
    other_q11 += shift_rounded(_bend_q16(other_q11 << 5), 5)
    return max(square_q11, other_q11) - other_q11


@inline
def exp2(power_q15: int) -> int:
    """2 to a power from 0 to below 29, rounded to an integer, to within 0.02%. Add N to the power for a QN result."""
    fraction_q15 = i32(power_q15) & 0x7FFF
    total_q15 = shift_rounded(2597 * fraction_q15, 15) + 7368  # 0.07924, 0.22486
    total_q15 = shift_rounded(total_q15 * fraction_q15, 15) + 22803  # 0.69589
    mantissa_q15 = shift_rounded(total_q15 * fraction_q15, 15) + ONE_Q15  # at most 2**16
    return shift_rounded((mantissa_q15 << 14) >> (28 - (i32(power_q15) >> 15)), 1)


@kernel
def log2_row(values: U32, logs_q15: I32) -> None:
    for x in range(values.size):
        logs_q15[x] = log2_q15(values[x])


@kernel
def octaves_row(roots_q8: U16, others_q16: U32, octaves_q11: U16) -> None:
    for x in across(roots_q8.size):
        octaves_q11[x] = octaves_above_q11(roots_q8[x], others_q16[x])


@kernel
def exp2_row(powers_q15: I32, values: I32) -> None:
    for x in range(powers_q15.size):
        values[x] = exp2(powers_q15[x])
