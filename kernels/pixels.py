"""Luma and chroma from BGR."""

import numpy as np

from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i32, u16, u32
from farwatch.kernels.planes import U8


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
