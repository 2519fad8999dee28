"""Trials of the kernels behind the `fraim` profiles, and the stages at which a whole profile is compared."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from farwatch.edge.config.profiles import FRAIM_PROFILES
from farwatch.kernels import attention, log_gabor, temporal
from farwatch.kernels.planes import FRACTION_BITS, I32, level_shape
from farwatch.tools.parity import image_trials
from farwatch.tools.parity.tolerance import Tolerance
from farwatch.tools.parity.trial import Case, Random, Shape, Trial, hard_values
from farwatch.tools.reference import fraim as plain

SCORES = {name: Tolerance(0.12 if "spatial" in name else 0.2) for name in FRAIM_PROFILES}
_RESPONSES = Tolerance(0.1)  # taps are rounded to 15 bits, and 81 of them can each meet a full-contrast pixel


def _q15(random: Random, shape: tuple[int, ...], highest: int = 255) -> I32:
    return hard_values(random, shape, 0, highest << 15, np.int32)


def temporal_band(dtype: DTypeLike, random: Random, shape: Shape) -> Trial:
    one, speed = 2 ** FRACTION_BITS[np.dtype(dtype)], str(random.choice([*plain.PERIODS]))
    taps, band_q8 = plain.temporal_taps(speed), np.empty(shape, np.int32)
    pictures = [hard_values(random, shape, 0, 255 * one, dtype) for _ in range(2)]
    by_age = np.array([pictures[int(tap > 0)] for tap in taps])  # follows the taps, for the largest sums
    by_age[random.integers(len(taps))] //= 2
    newest = int(random.integers(len(taps)))
    ring = np.roll(by_age[::-1], newest + 1, axis=0)
    return Trial(
        lambda: temporal.temporal_band(ring, newest, speed, band_q8, 0, shape[0]),
        lambda: band_q8 / 2**8,
        lambda: np.tensordot(taps, by_age, 1) / one,
    )


def bank(random: Random, shape: Shape) -> Trial:
    lowest, highest = (0, 255) if random.random() < 0.5 else (-196, 196)
    band_q8 = hard_values(random, shape, lowest << 8, highest << 8, np.int32)
    responses_q12 = np.empty((6, 2, *level_shape(shape, 1)), np.int32)

    def expected() -> ArrayLike:
        both = plain.responses(band_q8 / 2**8)
        return np.stack([both.real, both.imag], axis=1)

    return Trial(
        lambda: log_gabor.log_gabor_bank(
            band_q8, log_gabor.QUADRANT_TAPS_Q15, responses_q12, 0, responses_q12.shape[2]
        ),
        lambda: responses_q12 / 2**12,
        expected,
    )


def energy(random: Random, shape: Shape) -> Trial:
    pair_q12 = np.array([hard_values(random, shape, -249 << 12, 249 << 12, np.int32) for _ in range(2)])
    energy_q15 = np.empty(shape, np.int32)
    return Trial(
        lambda: attention.energy(pair_q12, energy_q15),
        lambda: energy_q15 / 2**15,
        lambda: np.minimum(np.hypot(*(pair_q12 / 2**12)), 255),
    )


def halve(random: Random, shape: Shape) -> Trial:
    fine, coarse = _q15(random, shape), np.empty(level_shape(shape, 1), np.int32)
    return Trial(lambda: attention.halve(fine, coarse), lambda: coarse / 2**15, lambda: plain.halve(fine / 2**15))


def add_doubled(random: Random, shape: Shape) -> Trial:
    coarse, fine = _q15(random, level_shape(shape, 1), 2047), _q15(random, shape)
    return Trial(
        lambda: attention.add_doubled(coarse, fine, 0, len(fine)),
        lambda: fine / 2**15,
        lambda: fine / 2**15 + plain.enlarge(coarse / 2**15, shape),
    )


def feedback(random: Random, shape: Shape) -> Trial:
    motion_q15 = _q15(random, (1, *shape)) >> int(random.integers(12))
    energy_q15, gain_q15, most_q15 = _q15(random, shape), np.empty_like(motion_q15), int(motion_q15.max())

    def run() -> None:
        attention.gain_from_motion(motion_q15, most_q15, gain_q15)
        attention.modulate(energy_q15, gain_q15[0])

    return Trial(run, lambda: energy_q15 / 2**15, lambda: energy_q15 / 2**15 * plain.gain(motion_q15[0] / 2**15))


def information(random: Random, shape: Shape) -> Trial:
    energy_q15, maps = _q15(random, shape) >> int(random.integers(8)), int(random.choice([12, 24, 48]))
    steps, bits_q15 = np.empty(shape, np.uint16), np.zeros(shape, np.int32)
    return Trial(
        lambda: attention.add_information(energy_q15, maps, steps, bits_q15),
        lambda: bits_q15 / 2**15 * maps,
        lambda: plain.information(energy_q15 / 2**15),
    )


def habituate(random: Random, shape: Shape) -> Trial:
    saliency_q15, frames = _q15(random, shape, 31), int(random.integers(1, 65))
    both_q15 = np.array([_q15(random, shape, 31)] * 2)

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
    "temporal band uint8": Case(partial(temporal_band, np.uint8)),
    "temporal band uint16": Case(partial(temporal_band, np.uint16), Tolerance(0.002)),
    "log-Gabor bank": Case(bank, _RESPONSES),
    "energy": Case(energy, Tolerance(0.0001, 0.0009)),
    "halve": Case(halve, Tolerance(0.00002)),
    "enlarge": Case(add_doubled, Tolerance(0.00002)),
    "feedback": Case(feedback, Tolerance(0.01)),
    "self-information": Case(information, Tolerance(0.5)),  # 1/32 of a bin, beside a bin that is 2**16 times as full
    "habituation": Case(habituate, Tolerance(0.0012)),
}


def stages(model: Any, reference: Any) -> Iterator[tuple[str, Tolerance, ArrayLike, ArrayLike]]:
    for band, plane_q8 in model.temporal.planes_q8.items():
        yield "temporal bands", Tolerance(0.07), plane_q8 / 2**8, reference.bands[band]
        responses_q12, both = model.front.responses_q12[band], reference.responses[band]
        yield "filter responses", _RESPONSES, responses_q12.swapaxes(0, 1) / 2**12, [both.real, both.imag]
    if hasattr(reference, "gains"):
        yield "feedback gain", Tolerance(0.005), model.gains_q15 / 2**15, reference.gains
    yield "saliency", SCORES["fraim"], model.saliency_q15 / 2**15, reference.saliency
