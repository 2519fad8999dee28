"""Per-pixel work on full-resolution rows: luma, chroma and colour opponents."""

import numpy as np

from farwatch.kernels.fixed import clamp, shift_rounded
from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i16, i32, u16, u32
from farwatch.kernels.planes import I16, I32, U8

# 127.5 / (r + g + b) in Q22. It is zero below a tenth of white, where hue is only noise.
_SUMS = np.arange(3 * 255 + 1)
OPPONENT_GAIN_Q22: I32 = np.where(_SUMS > 76.5, np.rint(127.5 * 2**22 / np.maximum(_SUMS, 1)), 0).astype(np.int32)


@kernel
def luma_from_bgr(bgr: U8, luma: U8, start: int, stop: int) -> None:
    """BT.601 luma, rounded half up."""
    source, target = bgr[start:stop].reshape(-1), luma[start:stop].reshape(-1)
    for x in range(target.size):
        thousandths = 114 * u32(source[3 * x]) + 587 * u32(source[3 * x + 1]) + 299 * u32(source[3 * x + 2]) + 500
        target[x] = u16(thousandths >> 3) // 125  # at most 255,500 / 8, so the division is 16-bit


@kernel
def chroma_from_bgr(bgr: U8, u: U8, v: U8, start: int, stop: int) -> None:
    """Full-range BT.601 U and V of each 2×2 pixels, rounded half up."""
    sums = np.empty((3, 2 * u.shape[1]), np.uint16)  # planar, since NEON loads at strides of 2 to 4 and not of 6
    blues, greens, reds, width = sums[0], sums[1], sums[2], bgr.shape[1]
    for y in range(start, stop):
        upper, lower = bgr[2 * y].reshape(-1), bgr[min(2 * y + 1, len(bgr) - 1)].reshape(-1)
        for x in range(width):
            blues[x], greens[x] = u16(upper[3 * x]) + lower[3 * x], u16(upper[3 * x + 1]) + lower[3 * x + 1]
            reds[x] = u16(upper[3 * x + 2]) + lower[3 * x + 2]
        blues[-1], greens[-1], reds[-1] = blues[width - 1], greens[width - 1], reds[width - 1]
        u_row, v_row = u[y], v[y]
        for x in range(u_row.size):
            b, g = i32(u16(blues[2 * x]) + blues[2 * x + 1]), i32(u16(greens[2 * x]) + greens[2 * x + 1])
            r = i32(u16(reds[2 * x]) + reds[2 * x + 1])
            luma = 114 * b + 587 * g + 299 * r  # 4,000 times the mean
            u_row[x] = min(u32(1000 * b - luma + 257 * 2 * 1772) // (4 * 1772), 255)
            v_row[x] = min(u32(1000 * r - luma + 257 * 2 * 1402) // (4 * 1402), 255)


@kernel
def bgr_from_yuv(luma: U8, u: U8, v: U8, black: int, to_bgr_q20: I32, bgr: U8) -> None:
    """Decode 4:2:0 planes."""
    width = luma.shape[1]
    planar, tints_q20 = np.empty((3, width), np.uint8), np.empty((3, 2 * u.shape[1]), np.int32)
    for y in range(bgr.shape[0]):
        luma_row, u_row, v_row, packed = luma[y], u[y >> 1], v[y >> 1], bgr[y].reshape(-1)
        for colour in range(3):
            luma_gain, u_gain, v_gain = to_bgr_q20[colour, 0], to_bgr_q20[colour, 1], to_bgr_q20[colour, 2]
            target, tint_q20, offset_q20 = (
                planar[colour],
                tints_q20[colour],
                128 * (u_gain + v_gain) + black * luma_gain,
            )
            if y % 2 == 0:
                for x in range(u_row.size):
                    tint = u_gain * i32(u_row[x]) + v_gain * i32(v_row[x]) - offset_q20
                    tint_q20[2 * x] = tint_q20[2 * x + 1] = tint
            for x in range(width):  # luma and tint are each below 300 * 2**20
                target[x] = clamp(shift_rounded(luma_gain * i32(luma_row[x]) + tint_q20[x], 20), 0, 255)
        for x in range(width):
            packed[3 * x], packed[3 * x + 1], packed[3 * x + 2] = planar[0, x], planar[1, x], planar[2, x]


@kernel
def opponents_from_bgr(bgr: U8, gain_q22: I32, rg_q7: I16, by_q7: I16) -> None:
    """Red against green and blue against yellow, at constant brightness: -255 to 255 each."""
    gains = np.empty(bgr.shape[1], np.int32)
    for y in range(bgr.shape[0]):
        packed, rg, by = bgr[y].reshape(-1), rg_q7[y], by_q7[y]
        for x in range(gains.size):
            b, g, r = i16(packed[3 * x]), i16(packed[3 * x + 1]), i16(packed[3 * x + 2])
            # Twice each broadly tuned colour: at most 2 (r + g + b), so times the gain at most 255 * 2**22.
            rg[x] = max(2 * r - g - b, 0) - max(2 * g - r - b, 0)
            by[x] = max(2 * b - r - g, 0) - max(2 * (r + g - 2 * b - 2 * abs(r - g)), 0)
            gains[x] = r + g + b
        for x in range(gains.size):  # the look-up has a loop to itself, since it may not vectorise
            gains[x] = gain_q22[int(u32(gains[x]))]
        for x in range(gains.size):
            rg[x], by[x] = shift_rounded(i32(rg[x]) * gains[x], 15), shift_rounded(i32(by[x]) * gains[x], 15)
