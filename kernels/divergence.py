"""The surprise of a Poisson sample under a Gamma belief.

With the prior decayed by 0.7 a frame, a belief is just its mean m, and a sample m + d moves it to u m, where
u = 1 + 0.3 d / m. The closed form of the KL divergence subtracts terms of 5000 to leave 0.03. Stirling's series
cancels them on paper, and with φ(u) = u - 1 - ln u it leaves

    KL = 7/3 · m · φ(u) + φ(0.7 / u) / 2 · (1 + 0.1134 / m)       nats

Measured against n = m + d / 8, a change is bounded: s = 0.9 d / 8n lies between -0.13 and 0.87. Then

    KL = d² / n · shape(s) + floor(s) · (1 + 0.1134 / n)

where `shape` and `floor` are so smooth that short polynomials hold them. With d and n each split into a power of two
and a mantissa, that fits 16-bit lanes, and needs no division, logarithm or table.

It takes three steps: `operands`, `terms` and `total`. Give each a loop of its own, or registers run out.
"""

from farwatch.kernels.instructions import high_product, normalised
from farwatch.kernels.jit import inline, kernel_without_allocation
from farwatch.kernels.lanes import i16, u16, u32
from farwatch.kernels.planes import I32
from farwatch.kernels.polynomials import alternating
from farwatch.kernels.vectors import across

KL_BITS = 20  # KL is at most 668 nats

# Minimax fits for `alternating`, highest power first. Those in s count it from its lowest value.
_RECIPROCAL_Q16 = (8980, 31430, 51073, 58088, 58965)  # 0.9 / (1 + x), to 0.03%
_SHAPE_Q16 = (20554, 43827, 44297, 30165, 33828)  # 4 / 0.9 · shape(s), to 0.15%
_FLOOR_BEND_Q14, _FLOOR_SLOPE_Q14 = (36122, 40753, 28278), 3473  # (floor(s) - floor(0)) / s, to 0.05% of KL
_LOWEST_S_Q16 = -8588
_RESTING_FLOOR_Q15 = 929  # φ(0.7) / 2
_STIRLING_Q16 = 8258  # 0.1134 / 0.9
_OCTAVE_OF_ONE = 14  # the last five bits of what `normalised` gives as the exponent of 2**15


@inline
def operands(mean_q15: int, sample_q15: int) -> tuple[int, int, int]:
    """For int32 from 5 to 1024. The upper halves hold |d| and n, as 5 bits of octave and 11 of mantissa, and a sign."""
    change_q15 = sample_q15 - mean_q15
    return (
        u32(normalised(abs(change_q15) | 4)) << 4,
        u32(normalised(mean_q15 + (change_q15 >> 3))) << 4,
        u32(change_q15),
    )


@inline
def terms(change: int, scale: int, signed: int) -> tuple[int, int, int]:
    """From the upper halves of the `operands`: the first term as a mantissa and a shift, and the second in Q15."""
    sign, change_octave, scale_octave = u16(i16(signed) >> 15) | 1, change >> 11, scale >> 11
    half_change_q16 = (change << 4) | 0x8008  # this and the next two are of the mantissas alone
    reciprocal_q16 = alternating(_RECIPROCAL_Q16, scale << 5)
    ratio_q16 = high_product(half_change_q16, reciprocal_q16)
    size_q16 = ratio_q16 >> min(scale_octave + 3 - change_octave, 15) << 1  # |s|
    raised_q16 = sign * size_q16 - _LOWEST_S_Q16

    mantissa_q16 = high_product(high_product(ratio_q16, half_change_q16), alternating(_SHAPE_Q16, raised_q16))
    shift = min(scale_octave - 2 * change_octave + (_OCTAVE_OF_ONE + 32 - KL_BITS), 31)

    slope_q14 = _FLOOR_SLOPE_Q14 + high_product(alternating(_FLOOR_BEND_Q14, raised_q16), raised_q16)
    floor_q15 = _RESTING_FLOOR_Q15 + sign * high_product(size_q16, slope_q14 << 1)
    stirling_q16 = high_product(reciprocal_q16, u16(_STIRLING_Q16)) >> (scale_octave - _OCTAVE_OF_ONE)
    return mantissa_q16, shift, floor_q15 + high_product(floor_q15, stirling_q16)


@inline
def total(mantissa_q16: int, shift: int, floor_q15: int, weight_q16: int) -> int:
    """From the `terms`: KL in nats, times a weight of at most 1, in Q20."""
    return (u32(mantissa_q16) * weight_q16 >> u32(shift)) + (u32(floor_q15) * weight_q16 >> (31 - KL_BITS))


@kernel_without_allocation
def divergence_row(means_q15: I32, samples_q15: I32, kl_q20: I32) -> None:
    for x in across(kl_q20.size):
        change, scale, signed = operands(means_q15[x], samples_q15[x])
        mantissa_q16, shift, floor_q15 = terms(u16(change >> 16), u16(scale >> 16), u16(signed >> 16))
        kl_q20[x] = total(mantissa_q16, shift, floor_q15, 1 << 16)
