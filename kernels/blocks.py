"""What `far` knows about a place as a whole: its light, and how restless it is. A block is 16 pixels a side.

All planes have margins, as `vectors.new_plane` makes them.
"""

from farwatch.kernels.fixed import OCTAVE_Q11, clamp, moved_mean_q15, shift_rounded, times_rate
from farwatch.kernels.grids import window_maxima, window_means
from farwatch.kernels.jit import kernel_without_allocation
from farwatch.kernels.lanes import i32, u32
from farwatch.kernels.planes import I32, U16
from farwatch.kernels.vectors import across

_STIR_REACH = 3


@kernel_without_allocation
def light_change(brightness_q8: U16, mean_q15: I32, rate_q16: int, change_q12: U16, start: int, stop: int) -> None:
    """The relative change of each block's brightness, up to 4. The mean moves."""
    for y in range(start, stop):
        values, means, changes = brightness_q8[y], mean_q15[y], change_q12[y]
        for x in across(values.size):
            usual_q15 = means[x]
            residual_q15 = (i32(values[x]) << 7) - usual_q15
            usual_q12 = (u32(usual_q15) >> 3) + (8 << 12)  # near black, a ratio would be noise
            changes[x] = min((u32(abs(residual_q15)) << 9) // usual_q12, 4 << 12)  # 255 × 2**24 fits
            means[x] = moved_mean_q15(usual_q15, residual_q15, rate_q16)


def habituate(
    peak_q11: U16, last_peak_q11: U16, rate_q17: int, habit_q19: I32, usual_q11: U16, start: int, stop: int
) -> None:
    """Give each block's habit, its usual peak, as it stood before this frame, and move it.

    `peak_q11` is a block's highest evidence, and `last_peak_q11` its highest score in the last frame.
    """
    window_maxima(last_peak_q11, 1, usual_q11, start, stop)
    _habituate(peak_q11, rate_q17, habit_q19, usual_q11, start, stop)


@kernel_without_allocation
def _habituate(peak_q11: U16, rate_q17: int, habit_q19: I32, nearby_then_usual_q11: U16, start: int, stop: int) -> None:
    for y in range(start, stop):
        peaks, habits, both = peak_q11[y], habit_q19[y], nearby_then_usual_q11[y]
        for x in across(peaks.size):
            # A clear target teaches nothing, so a busy road does not grow numb as a tree does.
            unclear_q11 = clamp(11 * OCTAVE_Q11 // 2 - i32(both[x]), 0, OCTAVE_Q11)
            lesson_q19, habit = (min(i32(peaks[x]), 4 * OCTAVE_Q11) * unclear_q11) >> 3, habits[x]
            both[x], habits[x] = shift_rounded(habit, 8), habit + times_rate(lesson_q19 - habit, i32(rate_q17))


def doubt(
    usual_q11: U16, stir_q11: U16, everywhere_q11: int, spare: U16, doubt_q11: U16, start: int, stop: int
) -> None:
    """How many octaves of evidence each block has to be doubted by, for its habit and for what its patch is doing now.

    `stir_q11` is a block's mean evidence up to 3 octaves, and `everywhere_q11` the mean of that over the frame.
    """
    window_means(usual_q11, 1, spare, start, stop)
    window_means(stir_q11, _STIR_REACH, doubt_q11, start, stop)
    _doubt(usual_q11, spare, everywhere_q11, doubt_q11, start, stop)


@kernel_without_allocation
def _doubt(
    usual_q11: U16, nearby_q11: U16, everywhere_q11: int, stir_then_doubt_q11: U16, start: int, stop: int
) -> None:
    for y in range(start, stop):
        usual, nearby, both = usual_q11[y], nearby_q11[y], stir_then_doubt_q11[y]
        for x in across(usual.size):
            habit_q12 = max(i32(nearby[x]) + i32(usual[x]) - OCTAVE_Q11, 0)  # the mean of the two, less a half
            both[x] = shift_rounded(5 * habit_q12 + 12 * max(i32(both[x]), everywhere_q11), 3)  # below 9
