"""What `far` knows about a place as a whole: its light, and how restless it is. A block is 16 pixels a side."""

import numpy as np

from farwatch.kernels.fixed import clamp, shift_rounded, times_rate
from farwatch.kernels.grids import window_maxima, window_means
from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i32, u32
from farwatch.kernels.planes import I32, U16

_OCTAVE_Q11 = 2048
_STIR_REACH = 3


@kernel
def light_change(brightness_q8: U16, mean_q15: I32, rate_q17: int, change_q12: U16) -> None:
    """The largest relative change of brightness in or next to each block, up to 4. The mean moves."""
    own_q12 = np.empty_like(change_q12)
    values, means, shares = brightness_q8.reshape(-1), mean_q15.reshape(-1), own_q12.reshape(-1)
    for x in range(values.size):
        mean = i32(means[x])
        residual_q15 = (i32(values[x]) << 7) - mean
        shares[x] = min((u32(abs(residual_q15)) << 9) // ((u32(mean) >> 3) + (8 << 12)), 4 << 12)  # 255 × 2**24 fits
        means[x] = mean + times_rate(residual_q15, i32(rate_q17))
    window_maxima(own_q12, 1, change_q12)


@kernel
def restlessness(
    peak_q11: U16, stir_q11: U16, last_peak_q11: U16, habit_q19: I32, rate_q17: int, doubt_q11: U16
) -> None:
    """How many octaves of evidence each block has to be doubted by. Its habit moves.

    `peak_q11` is a block's highest evidence, `stir_q11` its mean evidence up to 3 octaves, and `last_peak_q11` its
    highest score in the last frame. Habit is the usual peak. Stir is what the whole patch, or frame, is doing now.
    """
    habit_q11, nearby_q11, around_q11 = np.empty_like(peak_q11), np.empty_like(peak_q11), np.empty_like(peak_q11)
    peaks, habits, rounded = peak_q11.reshape(-1), habit_q19.reshape(-1), habit_q11.reshape(-1)
    nearby, around, doubts = nearby_q11.reshape(-1), around_q11.reshape(-1), doubt_q11.reshape(-1)

    window_maxima(last_peak_q11, 1, nearby_q11)
    for x in range(peaks.size):
        habit = i32(habits[x])
        rounded[x] = shift_rounded(habit, 8)
        # A clear target teaches nothing, so a busy road does not grow numb as a tree does.
        unclear_q11 = clamp(11 * _OCTAVE_Q11 // 2 - i32(nearby[x]), 0, _OCTAVE_Q11)
        lesson_q19 = (min(i32(peaks[x]), 4 * _OCTAVE_Q11) * unclear_q11) >> 3
        habits[x] = habit + times_rate(lesson_q19 - habit, i32(rate_q17))

    window_means(habit_q11, 1, nearby_q11)
    window_means(stir_q11, _STIR_REACH, around_q11)
    everywhere_q11 = (stir_q11.sum() + peaks.size // 2) // peaks.size
    for x in range(peaks.size):
        usual_q11 = max(i32(nearby[x]) + rounded[x] - _OCTAVE_Q11, 0)  # twice the mean of the two, less a half
        doubts[x] = shift_rounded(5 * usual_q11 + 12 * max(i32(around[x]), everywhere_q11), 3)  # below 9 octaves
