"""What `far` knows about a place as a whole: its light, and how restless it is. A block is 16 pixels a side."""

import numpy as np

from farwatch.kernels.fixed import clamp, moved_mean_q15, shift_rounded, times_rate
from farwatch.kernels.grids import window_maxima, window_means
from farwatch.kernels.jit import kernel
from farwatch.kernels.lanes import i32, u32
from farwatch.kernels.planes import I32, U16

_OCTAVE_Q11 = 2048
_STIR_REACH = 3


def light_change(brightness_q8: U16, mean_q15: I32, rate_q16: int, change_q12: U16) -> None:
    """The largest relative change of brightness in or next to each block, up to 4. The mean moves."""
    own_q12 = np.empty_like(change_q12)
    _relative_change(brightness_q8.ravel(), mean_q15.ravel(), rate_q16, own_q12.ravel())
    window_maxima(own_q12, 1, change_q12)


@kernel
def _relative_change(values_q8: U16, means_q15: I32, rate_q16: int, shares_q12: U16) -> None:
    for x in range(values_q8.size):
        mean_q15 = i32(means_q15[x])
        residual_q15 = (i32(values_q8[x]) << 7) - mean_q15
        brightness_q12 = (u32(mean_q15) >> 3) + (8 << 12)  # near black, a ratio would be noise
        shares_q12[x] = min((u32(abs(residual_q15)) << 9) // brightness_q12, 4 << 12)  # 255 × 2**24 fits
        means_q15[x] = moved_mean_q15(mean_q15, residual_q15, rate_q16)


def restlessness(
    peak_q11: U16, stir_q11: U16, last_peak_q11: U16, habit_q19: I32, rate_q17: int, doubt_q11: U16
) -> None:
    """How many octaves of evidence each block has to be doubted by. Its habit moves.

    `peak_q11` is a block's highest evidence, `stir_q11` its mean evidence up to 3 octaves, and `last_peak_q11` its
    highest score in the last frame. Habit is the usual peak. Stir is what the whole patch, or frame, is doing now.
    """
    own_q11, nearby_q11, around_q11 = np.empty((3, *peak_q11.shape), np.uint16)
    window_maxima(last_peak_q11, 1, nearby_q11)
    _habituate(peak_q11.ravel(), nearby_q11.ravel(), habit_q19.ravel(), rate_q17, own_q11.ravel())
    window_means(own_q11, 1, nearby_q11)
    window_means(stir_q11, _STIR_REACH, around_q11)
    everywhere_q11 = (int(stir_q11.sum()) + stir_q11.size // 2) // stir_q11.size
    _doubt(own_q11.ravel(), nearby_q11.ravel(), around_q11.ravel(), everywhere_q11, doubt_q11.ravel())


@kernel
def _habituate(peaks_q11: U16, scores_q11: U16, habits_q19: I32, rate_q17: int, old_habits_q11: U16) -> None:
    for x in range(peaks_q11.size):
        habit_q19 = i32(habits_q19[x])
        old_habits_q11[x] = shift_rounded(habit_q19, 8)
        # A clear target teaches nothing, so a busy road does not grow numb as a tree does.
        unclear_q11 = clamp(11 * _OCTAVE_Q11 // 2 - i32(scores_q11[x]), 0, _OCTAVE_Q11)
        lesson_q19 = (min(i32(peaks_q11[x]), 4 * _OCTAVE_Q11) * unclear_q11) >> 3
        habits_q19[x] = habit_q19 + times_rate(lesson_q19 - habit_q19, i32(rate_q17))


@kernel
def _doubt(habits_q11: U16, nearby_q11: U16, stirs_q11: U16, everywhere_q11: int, doubts_q11: U16) -> None:
    for x in range(habits_q11.size):
        usual_q12 = max(i32(nearby_q11[x]) + habits_q11[x] - _OCTAVE_Q11, 0)  # the mean of the two, less a half
        doubts_q11[x] = shift_rounded(5 * usual_q12 + 12 * max(i32(stirs_q11[x]), everywhere_q11), 3)  # below 9
