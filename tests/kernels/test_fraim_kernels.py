import numpy as np
import pytest

from farwatch.kernels import log_gabor, temporal
from farwatch.kernels.planes import level_shape
from farwatch.kernels.vectors import new_plane, with_margins
from farwatch.tools.reference import fraim as plain


def bank(band):
    energies = new_plane((6, *level_shape(band.shape, 1)), np.int32)
    band_q5 = with_margins((band * 2**5).astype(np.int16))
    log_gabor.oriented_energy(band_q5, log_gabor.QUADRANT_TAPS_Q15, energies, 0, energies.shape[1])
    return energies / 2**15


@pytest.mark.parametrize(("speed", "period"), plain.PERIODS.items())
def test_temporal_taps_have_the_papers_magnitude(speed, period):
    magnitude = abs(np.fft.rfft(temporal.TAPS_Q8[speed], 1024))
    wanted = plain.log_gabor(np.fft.rfftfreq(1024), 1 / period, 0.55)
    assert abs(magnitude / magnitude.max() - wanted).max() < 0.06
    assert sum(temporal.TAPS_Q8[speed]) == 0


def test_a_flat_band_gives_exactly_zero():
    assert not bank(np.full((9, 11), 255)).any()


@pytest.mark.parametrize("orientation", range(6))
def test_a_grating_excites_its_own_orientation_whatever_its_phase(orientation):
    y, x = np.indices((40, 40))
    angle = np.radians(30 * orientation)
    grating = 100 * np.sin(np.pi / 2 * (x * np.cos(angle) + y * np.sin(angle)) + 1)
    energies = bank(grating)[:, 3:-3, 3:-3]
    assert (energies.argmax(axis=0) == orientation).all()
    assert np.ptp(energies[orientation]) < 0.1 * energies[orientation].mean()


def test_the_input_that_follows_the_taps_does_not_overflow():
    taps = log_gabor.whole_taps_q15()
    for orientation, odd in np.ndindex(6, 2):
        band = 196 * np.sign(taps[orientation, odd])
        pair = (taps[orientation] * band).sum(axis=(1, 2)) / 2**15
        assert bank(np.pad(band, 1))[orientation, 2, 2] == pytest.approx(min(np.hypot(*pair), 255), rel=0.0006)
        assert pair[odd] < 249
