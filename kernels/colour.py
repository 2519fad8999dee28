"""The two colour opponents of Itti's model, from packed BGR or from 4:2:0 planes, by way of a row or two of planes."""

import numpy as np

from farwatch.kernels.fixed import clamp, shift_rounded
from farwatch.kernels.jit import kernel, kernel_without_allocation
from farwatch.kernels.lanes import i16, i32
from farwatch.kernels.planes import I16, I32, U8
from farwatch.kernels.vectors import across, new_row, new_rows

# 127.5 / (r + g + b) in Q22. It is zero below a tenth of white, where hue is only noise.
_SUMS = np.arange(3 * 255 + 1)
OPPONENT_GAIN_Q22: I32 = np.where(_SUMS > 76.5, np.rint(127.5 * 2**22 / np.maximum(_SUMS, 1)), 0).astype(np.int32)


@kernel
def bgr_from_yuv(luma: U8, u: U8, v: U8, black: int, to_bgr_q20: I32, bgr: I16) -> None:
    """Decode 4:2:0 planes into [row][colour][column]."""
    tints_q20, luma_gain = new_rows(3, u.shape[1], np.int32), to_bgr_q20[0, 0]
    for y in range(len(luma)):
        for colour in range(3 if y % 2 == 0 else 0):
            u_gain, v_gain = to_bgr_q20[colour, 1], to_bgr_q20[colour, 2]
            offset_q20 = 128 * (u_gain + v_gain) + black * luma_gain
            for x in across(u.shape[1]):
                tints_q20[colour][x] = u_gain * i32(u[y >> 1][x]) + v_gain * i32(v[y >> 1][x]) - offset_q20
        for x in across(luma.shape[1]):
            grey_q20 = luma_gain * i32(luma[y][x])
            for colour in range(3):  # grey and tint are each below 300 * 2**20
                bgr[y, colour][x] = clamp(i16(shift_rounded(grey_q20 + tints_q20[colour][x >> 1], 20)), 0, 255)


@kernel_without_allocation
def _oppose(bgr: I16, gain_q22: I32, gains_q22: I32, rg_q7: I16, by_q7: I16) -> None:
    """Red against green and blue against yellow, at constant brightness: -255 to 255 each. It overwrites `bgr`."""
    sums = bgr[2]
    for x in across(rg_q7.size):
        b, g, r = bgr[0][x], bgr[1][x], bgr[2][x]
        # Twice each broadly tuned colour: at most 2 (r + g + b), so times the gain at most 255 * 2**22.
        bgr[0][x] = max(2 * r - g - b, 0) - max(2 * g - r - b, 0)
        bgr[1][x] = max(2 * b - r - g, 0) - max(2 * (r + g - 2 * b - 2 * abs(r - g)), 0)
        sums[x] = r + g + b
    for column in range(rg_q7.size):  # the look-up has a loop to itself, since it does not vectorise
        gains_q22[column] = gain_q22[np.uint16(sums[column])]
    for x in across(rg_q7.size):
        rg_q7[x] = shift_rounded(i32(bgr[0][x]) * gains_q22[x], 15)
        by_q7[x] = shift_rounded(i32(bgr[1][x]) * gains_q22[x], 15)


@kernel
def opponents_from_yuv(luma: U8, u: U8, v: U8, black: int, to_bgr_q20: I32, gain_q22: I32, both_q7: I16) -> None:
    height, width = luma.shape
    bgr, gains_q22 = new_rows(6, width, np.int16).reshape(2, 3, -1), new_row(width, np.int32)
    for y in range(height):
        if y % 2 == 0:
            bgr_from_yuv(luma[y : y + 2], u[y >> 1 :], v[y >> 1 :], black, to_bgr_q20, bgr)
        _oppose(bgr[y % 2], gain_q22, gains_q22, both_q7[0, y], both_q7[1, y])


@kernel
def opponents_from_bgr(packed: U8, gain_q22: I32, both_q7: I16) -> None:
    height, width, _ = packed.shape
    bgr, gains_q22 = new_rows(3, width, np.int16), new_row(width, np.int32)
    for y in range(height):
        row = packed[y].reshape(-1)
        for x in range(width):
            bgr[0, x], bgr[1, x], bgr[2, x] = row[3 * x], row[3 * x + 1], row[3 * x + 2]
        _oppose(bgr, gain_q22, gains_q22, both_q7[0, y], both_q7[1, y])
