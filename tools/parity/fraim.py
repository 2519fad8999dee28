"""Trials of the kernels behind the `fraim` profiles, and the stages at which a whole profile is compared."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from farwatch.edge.config.profiles import FRAIM_PROFILES
from farwatch.kernels import attention, log_gabor, temporal
from farwatch.kernels.planes import FRACTION_BITS, I32, U16, level_shape
from farwatch.kernels.vectors import new_plane, with_margins
from farwatch.tools.parity import image_trials
from farwatch.tools.parity.tolerance import Tolerance
from farwatch.tools.parity.trial import Case, Random, Shape, Trial, hard_values
from farwatch.tools.reference import fraim as plain

SCORES = {name: Tolerance(0.12 if "spatial" in name else 0.2) for name in FRAIM_PROFILES}
# Taps are rounded to 15 bits, and 81 of them can each meet a full-contrast pixel. The share is the magnitude's own.
_ENERGIES = Tolerance(0.1, 0.0009)
_EXTREME_ENERGIES = Tolerance(0.2, 0.0009)  # at the ends of the range, the errors of both responses add to that share
_BAND_ROUNDING = Tolerance(2**-6)  # half a unit of Q5


def _q15(random: Random, shape: tuple[int, ...], highest: int = 255) -> I32:
    return with_margins(hard_values(random, shape, 0, highest << 15, np.int32))


def temporal_band(dtype: DTypeLike, random: Random, shape: Shape) -> Trial:
    one, speed = 2 ** FRACTION_BITS[np.dtype(dtype)], str(random.choice([*plain.PERIODS, "static"]))
    taps, band_q5 = plain.temporal_taps(speed), new_plane(shape, np.int16)
    pictures = [hard_values(random, shape, 0, 255 * one, dtype) for _ in range(2)]
    by_age = np.array([pictures[int(tap > 0)] for tap in taps])  # follows the taps, for the largest sums
    by_age[random.integers(len(taps))] //= 2
    frame, begun = int(random.integers(2 * len(taps))), new_plane(shape, np.int32)
    ring = with_margins(np.roll(by_age[::-1], frame + 1, axis=0).swapaxes(0, 1))
    temporal.temporal_band(ring, frame - 1, speed, begun, band_q5, 0, shape[0])
    return Trial(
        lambda: temporal.temporal_band(ring, frame, speed, begun, band_q5, 0, shape[0]),
        lambda: band_q5 / 2**5,
        lambda: np.tensordot(taps, by_age, 1) / one,
    )


def bank(random: Random, shape: Shape) -> Trial:
    lowest, highest = (0, 255) if random.random() < 0.5 else (-196, 196)
    band_q5 = with_margins(hard_values(random, shape, lowest << 5, highest << 5, np.int16))
    energies_q15 = new_plane((6, *level_shape(shape, 1)), np.int32)
    return Trial(
        lambda: log_gabor.oriented_energy(band_q5, log_gabor.QUADRANT_TAPS_Q15, energies_q15, 0, energies_q15.shape[1]),
        lambda: energies_q15 / 2**15,
        lambda: np.minimum(abs(plain.responses(band_q5 / 2**5)), 255),
    )


def energy(random: Random, shape: Shape) -> Trial:
    even_q20, odd_q20 = (
        with_margins(hard_values(random, shape, -249 << 20, 249 << 20, np.int32).ravel()) for _ in "eo"
    )
    energy_q15 = with_margins(even_q20)
    return Trial(
        lambda: log_gabor.magnitude_row(even_q20, odd_q20, energy_q15),
        lambda: energy_q15 / 2**15,
        lambda: np.minimum(np.hypot(even_q20, odd_q20) / 2**20, 255),
    )


def halve(random: Random, shape: Shape) -> Trial:
    fine, coarse = _q15(random, shape), np.empty(level_shape(shape, 1), np.int32)
    return Trial(lambda: attention.halve(fine, coarse), lambda: coarse / 2**15, lambda: plain.halve(fine / 2**15))


def _gain_q15(random: Random, shape: Shape) -> U16:
    return with_margins(hard_values(random, shape, 0, 1 << 15, np.uint16))


def enlarge(add: bool, random: Random, shape: Shape) -> Trial:
    """Bits are added to, and gains are replaced."""
    coarse = _q15(random, level_shape(shape, 1), 2047) if add else _gain_q15(random, level_shape(shape, 1))
    fine = _q15(random, shape) if add else _gain_q15(random, shape)
    return Trial(
        lambda: attention.enlarge(coarse, fine, 0, len(fine), add),
        lambda: fine / 2**15,
        lambda: add * fine / 2**15 + plain.enlarge(coarse / 2**15, shape),
    )


def feedback(random: Random, shape: Shape) -> Trial:
    motion_q15, energy_q15 = with_margins(_q15(random, shape) >> int(random.integers(12))), _q15(random, shape)
    gain_q15, product_q15, most_q15 = new_plane(shape, np.uint16), new_plane(shape, np.int32), int(motion_q15.max())

    def run() -> None:
        attention.gain_from_motion(motion_q15, most_q15, gain_q15)
        attention.modulate(energy_q15, gain_q15, product_q15)

    return Trial(run, lambda: product_q15 / 2**15, lambda: energy_q15 / 2**15 * plain.gain(motion_q15 / 2**15))


def information(random: Random, shape: Shape) -> Trial:
    energy_q15, maps = with_margins(_q15(random, shape) >> int(random.integers(8))), int(random.choice([12, 24, 48]))
    steps, bits_q15 = new_plane(shape, np.uint16), new_plane(shape, np.int32)
    gain_q15, rated_q15 = None, with_margins(energy_q15)
    if random.random() < 0.5:
        gain_q15 = _gain_q15(random, shape)
        rated_q15[:] = np.floor(energy_q15 * (gain_q15 / 2**15) + 0.5)
    return Trial(
        lambda: attention.add_information(energy_q15, gain_q15, maps, steps, bits_q15),
        lambda: bits_q15 / 2**15 * maps,
        lambda: plain.information(rated_q15 / 2**15),
    )


def habituate(random: Random, shape: Shape) -> Trial:
    saliency_q15, frames = _q15(random, shape, 31), int(random.integers(1, 65))
    both_q15 = with_margins(np.array([_q15(random, shape, 31)] * 2))

    def expected() -> ArrayLike:
        excess = (saliency_q15 - both_q15[0]) / 2**15
        return [both_q15[0] / 2**15 + excess / frames, np.maximum(excess, 0)]

    return Trial(
        lambda: attention.habituate(saliency_q15, round(2**15 / frames), both_q15[0], both_q15[1], 0, shape[0]),
        lambda: both_q15 / 2**15,
        expected,
    )


KERNELS = {
    "blur5 int32": Case(partial(image_trials.blur, attention.blur5, np.int32, np.int32), Tolerance(0.00002)),
    "temporal band uint8": Case(partial(temporal_band, np.uint8), _BAND_ROUNDING),
    "temporal band uint16": Case(partial(temporal_band, np.uint16), _BAND_ROUNDING),
    "log-Gabor bank": Case(bank, _EXTREME_ENERGIES),
    "energy": Case(energy, Tolerance(0.0001, 0.0009)),
    "halve": Case(halve, Tolerance(0.00002)),
    "enlarge": Case(partial(enlarge, True), Tolerance(0.00002)),
    "enlarge a gain": Case(partial(enlarge, False), Tolerance(0.00002)),
    "feedback": Case(feedback, Tolerance(0.01)),
    "self-information": Case(information, Tolerance(0.5)),  # 1/32 of a bin, beside a bin that is 2**16 times as full
    "habituation": Case(habituate, Tolerance(0.0012)),
}


def stages(model: Any, reference: Any) -> Iterator[tuple[str, Tolerance, ArrayLike, ArrayLike]]:
    for band, plane_q5 in model.front.temporal.planes_q5.items():
        yield "temporal bands", Tolerance(0.07), plane_q5 / 2**5, reference.bands[band]
        energies = np.minimum(abs(reference.responses[band]), 255)
        yield "oriented energy", _ENERGIES, model.front.filters.energies_q15[band] / 2**15, energies
    if hasattr(reference, "gains"):
        yield "feedback gain", Tolerance(0.005), model.front.gains_q15 / 2**15, reference.gains
    yield "saliency", SCORES["fraim"], model.saliency_q15 / 2**15, reference.saliency
