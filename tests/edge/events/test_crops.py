import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.events.attention import Attention
from farwatch.edge.events.crops import SCALES, PictureHistory
from farwatch.edge.events.peaks import PeakFinder, Peaks
from farwatch.edge.events.zooms import zooms_for
from farwatch.edge.frame import Box, Frame
from farwatch.kernels.detections import LARGEST_PX
from farwatch.kernels.history import SIDE

RANDOM = np.random.default_rng(0)


def peaks(*places, zoom=1):
    return Peaks.at_zoom(zoom, np.array(places, complex), np.zeros(len(places)))


PLACE = peaks(160 + 96j)


def planes_of(crops, scale):
    return crops[0, scale.first : scale.first + scale.planes].astype(int)


def test_crops_hold_the_pictures_of_each_age():
    history = PictureHistory(320, 192, [1, 4])
    for look in range(20):
        crops = history.advance(np.full((192, 320), 10 * look, np.uint8), 1, 0j, PLACE)
    for scale in SCALES:
        assert planes_of(crops, scale)[:-2, 8, 8].tolist() == [10 * (19 - age) for age in scale.ages]


@pytest.mark.parametrize("shift", [0j, 7 - 3j, -12 + 9j])
def test_a_crop_is_the_steady_picture_averaged_in_squares(shift):
    picture, history = RANDOM.integers(0, 256, (193, 321), np.uint8), PictureHistory(321, 193, [1, 4])
    shaken = np.roll(picture, (int(shift.imag), int(shift.real)), (0, 1))
    for each, moved in ((picture, 0j), (shaken, shift)):
        crops = history.advance(each, 1, moved, PLACE)
    for scale in SCALES[:2]:
        step, half = scale.step_px, scale.step_px * SIDE // 2
        expected = picture[96 - half : 96 + half, 160 - half : 160 + half].reshape(SIDE, step, SIDE, step).mean((1, 3))
        np.testing.assert_allclose(planes_of(crops, scale)[0], expected, atol=1)


def test_a_colour_frame_gives_the_crops_of_its_luma():
    grey = RANDOM.integers(0, 256, (192, 320), np.uint8)
    bgr = np.dstack([np.full_like(grey, 255), grey, np.zeros_like(grey)])
    luma = np.rint(bgr @ [0.114, 0.587, 0.299]).astype(np.uint8)
    detector = Detector(320, 192, 5)
    detector.start(has_colour=True)
    found, expected = (Attention(detector, [1]).crops(Frame(each, 0), PLACE)[0] for each in (bgr, luma))
    np.testing.assert_allclose(found.astype(int), expected, atol=1)


def test_eight_bits_learn_a_small_change_and_a_small_deviation():
    history = PictureHistory(320, 192, [1, 4])
    for look in range(400):
        level = 100 if look < 100 else 105 + 2 * (-1) ** look
        crops = history.advance(np.full((192, 320), level, np.uint8), 1, 0j, PLACE)
    *_, mean, deviation = planes_of(crops, SCALES[0])[:, 8, 8]
    assert abs(mean - 105) <= 1
    assert abs(deviation / 4 - 2) <= 0.75


def test_places_and_boxes_beyond_the_frame_are_harmless():
    history = PictureHistory(64, 64, [1, 4])
    crops = history.advance(np.full((64, 64), 9, np.uint8), 1, 0j, peaks(-50 - 50j, 500 + 500j))
    assert crops[:, 0].max(axis=(1, 2)).tolist() == [9, 9]
    assert history.patches(Box(-40, -40, 10, 10))[0].size == 0


@pytest.mark.parametrize("width", [64, 70, 101])
def test_what_lies_beyond_the_frame_stays_black_in_every_plane(width):
    history = PictureHistory(width, 66, [1, 4])
    for _ in range(12):
        crops = history.advance(RANDOM.integers(100, 256, (66, width), np.uint8), 1, 0j, peaks(999 + 32j))
    assert crops[0, :-1, 8, 6].all()
    assert not crops[0, :-1, :, 10:].any()


@pytest.mark.parametrize("zoom", [4, 16])
def test_a_zoomed_crop_is_the_crop_of_a_smaller_picture(zoom):
    small, large = PictureHistory(320, 192, [1]), PictureHistory(320 * zoom, 192 * zoom, [1, 4, 16])
    mixed = Peaks.joined([peaks(zoom * (160 + 96j), zoom=zoom), peaks(5j)])
    for _ in range(4):
        picture = RANDOM.integers(0, 256, (192, 320), np.uint8)
        expected = small.advance(picture, 1, 0j, PLACE)
        found = large.advance(picture.repeat(zoom, 0).repeat(zoom, 1), 1, 0j, mixed)
    pictures = [scale.first + age for scale in SCALES for age in range(3)]
    np.testing.assert_allclose(found[0, [*pictures, -1]].astype(int), expected[0, [*pictures, -1]], atol=1)


def test_peaks_are_found_at_every_zoom_in_cells_that_are_larger_than_its_squares():
    detector = Detector(2048, 1024, 5, "fraim", fraim={"max_megapixels": 0.01})
    detector.update(np.zeros((1024, 2048), np.uint8))
    detector.model.cells[:] = 0
    detector.model.cells[10, 20] = detector.model.highest_cell(9)
    found = PeakFinder(detector, [1, 4, 16], 1).find(None)
    assert (detector.cell_px, found.places.tolist()) == (32, [656 + 336j, 656 + 336j, 672 + 352j])


@pytest.mark.parametrize("size", [(80, 60), (320, 240), (1920, 1080), (4864, 3248), (9248, 6944)])
def test_the_last_zoom_speaks_for_half_of_the_frame(size):
    assert max(size) / 2 <= LARGEST_PX * zooms_for(*size)[-1] < 2 * max(size)
