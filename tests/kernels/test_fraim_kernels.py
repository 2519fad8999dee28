import numpy as np
import pytest

from farwatch.kernels import log_gabor, temporal
from farwatch.tools.reference import fraim as plain


def bank(band_q8):
    responses = np.empty((6, 2, *((side + 1) // 2 for side in band_q8.shape)), np.int32)
    log_gabor.log_gabor_bank(band_q8.astype(np.int32), log_gabor.QUADRANT_TAPS_Q15, responses, 0, responses.shape[2])
    return responses / 2**12


@pytest.mark.parametrize(("speed", "period"), plain.PERIODS.items())
def test_temporal_taps_have_the_papers_magnitude(speed, period):
    magnitude = abs(np.fft.rfft(temporal.TAPS_Q8[speed], 1024))
    wanted = plain.log_gabor(np.fft.rfftfreq(1024), 1 / period, 0.55)
    assert abs(magnitude / magnitude.max() - wanted).max() < 0.06
    assert sum(temporal.TAPS_Q8[speed]) == 0


def test_a_flat_band_gives_exactly_zero():
    assert not bank(np.full((9, 11), 255 << 8)).any()


@pytest.mark.parametrize("orientation", range(6))
def test_a_grating_excites_its_own_orientation_whatever_its_phase(orientation):
    y, x = np.indices((40, 40))
    angle = np.radians(30 * orientation)
    grating = 100 * np.sin(np.pi / 2 * (x * np.cos(angle) + y * np.sin(angle)) + 1)
    energies = np.hypot(*bank(256 * grating).swapaxes(0, 1))[:, 3:-3, 3:-3]
    assert (energies.argmax(axis=0) == orientation).all()
    assert np.ptp(energies[orientation]) < 0.1 * energies[orientation].mean()


def test_the_input_that_follows_the_taps_does_not_overflow():
    taps = log_gabor.whole_taps_q15()
    for orientation, odd in np.ndindex(6, 2):
        band = np.pad(196 * 256 * np.sign(taps[orientation, odd]), 1)
        largest = 196 * abs(taps[orientation, odd]).sum() / 2**15
        assert bank(band)[orientation, odd, 2, 2] == pytest.approx(largest, abs=0.001)
        assert largest < 249
