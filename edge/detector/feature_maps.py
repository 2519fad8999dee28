"""The centre-surround maps of Itti's saliency model, from pyramids that span the whole frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from farwatch.edge.detector.workers import Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import features, pixels
from farwatch.kernels.planes import I32, U8, Plane, level_shape
from farwatch.kernels.pyramid import Filter, blur9, reduce5, reduce9

LEVELS = range(2, 9)
MAP_LEVEL = 4
SCALES = ((2, 5), (2, 6), (3, 6), (3, 7), (4, 7), (4, 8))
"""The centre and surround level of a feature's six maps."""
FADE_DEPTH = {2: 3, 3: 1, 4: 0}
"""By centre level, as in a chip of 256×270 pixels. In proportion to a whole frame it would dim a quarter of it."""
ORIENTATIONS = (0, 45, 90, 135)
DIRECTIONS = {"right": (1, 0), "up": (0, -1), "left": (-1, 0), "down": (0, 1)}

_STRIP_ROWS = 16  # of level 1; the full-resolution rows under them stay in the cache between two kernels

Pyramid = dict[int, I32]


@dataclass(frozen=True, slots=True)
class Feature:
    levels: Pyramid
    gain: int = 1
    rectify: bool = False


def _reduce_to(level: int, reduce: Filter) -> Callable[[Plane, Plane, int, int], None]:
    # Keeping the odd samples once centres each map cell on its 16×16 pixels, and not on their corner.
    return partial(reduce, top=1, left=1) if level == MAP_LEVEL else reduce


def _strips(height: int, start: int, stop: int) -> Iterator[tuple[slice, slice]]:
    """Split rows of level 1 into strips, each with the full-resolution rows that its filter reads."""
    for top in range(start, stop, _STRIP_ROWS):
        bottom = min(top + _STRIP_ROWS, stop)
        yield slice(top, bottom), slice(max(2 * top - 2, 0), min(2 * bottom + 1, height))


def _reduce_strip(strip: Plane, level_1: Plane, rows: slice, source_rows: slice) -> None:
    reduce5(strip, level_1[rows], 0, rows.stop - rows.start, top=2 * rows.start - source_rows.start)


class FlickerMaps:
    """The six maps of the change from one frame to the next. `maps` holds them in the order of `SCALES`, in Q11."""

    def __init__(self, shape: tuple[int, int], workers: Workers) -> None:
        self.shape, self._workers = shape, workers
        self._previous_luma = np.empty(shape, np.uint8)
        self._first_frame = True
        self._level_1 = np.empty(level_shape(shape, 1), np.uint16)
        self._strip = np.empty((workers.count, 2 * _STRIP_ROWS + 3, shape[1]), np.uint8)
        self._contrast = [self._new_pyramid() for _ in range(workers.count)]
        self.features = {"flicker": Feature(self._new_pyramid())} | self._more_features()
        self.maps = np.empty((len(SCALES) * len(self.features), *level_shape(shape, MAP_LEVEL)), np.int32)

    def update(self, luma: U8, frame: Frame) -> None:
        self._update_features(luma, frame)
        self._first_frame = False
        self._workers.each(self._update_maps)

    def _more_features(self) -> dict[str, Feature]:
        return {}

    def _new_pyramid(self, margin: int = 0) -> Pyramid:
        return {level: np.zeros(np.add(level_shape(self.shape, level), 2 * margin), np.int32) for level in LEVELS}

    def _build(self, level_1: Plane, pyramid: Pyramid, reduce: Filter = reduce5) -> None:
        finer = level_1
        for level, plane in pyramid.items():
            self._workers.over_rows(plane.shape, _reduce_to(level, reduce), finer, plane)
            finer = plane

    def _update_features(self, luma: U8, frame: Frame) -> None:
        previous = luma if self._first_frame else self._previous_luma
        bands = self._workers.bands(len(self._level_1))

        def reduce_difference(worker: int) -> None:
            for rows, source_rows in _strips(len(luma), *bands[worker]):
                strip = self._strip[worker, : source_rows.stop - source_rows.start]
                pixels.absolute_difference(luma[source_rows], previous[source_rows], strip)
                _reduce_strip(strip, self._level_1, rows, source_rows)

        self._workers.each(reduce_difference)
        self._workers.over_rows(luma.shape, lambda a, b: np.copyto(self._previous_luma[a:b], luma[a:b]))
        self._build(self._level_1, self.features["flicker"].levels)

    def _update_maps(self, worker: int) -> None:
        jobs = [(feature, scale) for feature in self.features.values() for scale in SCALES]
        for index in range(worker, len(jobs), self._workers.count):
            feature, (centre, surround) = jobs[index]
            planes = self._contrast[worker] | {MAP_LEVEL: self.maps[index]}
            sources = feature.levels[centre], feature.levels[surround]
            features.centre_surround(*sources, surround - centre, feature.gain, feature.rectify, planes[centre])
            features.fade(planes[centre], FADE_DEPTH[centre])
            for level in range(centre + 1, MAP_LEVEL + 1):
                _reduce_to(level, reduce9)(planes[level - 1], planes[level], 0, len(planes[level]))


class AllMaps(FlickerMaps):
    """Flicker, intensity, four orientations, four directions of motion and, given colour, two opponents: 72 maps."""

    def __init__(self, shape: tuple[int, int], has_colour: bool, workers: Workers) -> None:
        self._has_colour = has_colour
        super().__init__(shape, workers)
        self._previous_intensity, self._smooth, self._blurred = (self._new_pyramid() for _ in range(3))
        self._band = self._new_pyramid(margin=4)
        self._gabor_taps = {degrees: features.gabor_taps_q13(degrees) for degrees in ORIENTATIONS}
        if has_colour:
            self._opponents_1 = np.empty((2, *self._level_1.shape), np.int16)
            self._bgr_strip = np.empty((*self._strip.shape, 3), np.uint8)
            self._opponent_strips = np.empty((2, *self._strip.shape), np.int16)

    def _more_features(self) -> dict[str, Feature]:
        plain = ["intensity", *(f"motion {name}" for name in DIRECTIONS)]
        plain += ["colour red-green", "colour blue-yellow"] if self._has_colour else []
        oriented = {f"orientation {degrees}": Feature(self._new_pyramid(), 20, True) for degrees in ORIENTATIONS}
        return {name: Feature(self._new_pyramid()) for name in plain} | oriented

    def _update_features(self, luma: U8, frame: Frame) -> None:
        super()._update_features(luma, frame)
        self._update_intensity_and_motion(luma)
        self._update_orientation(luma)
        if self._has_colour:
            self._update_colour(frame)

    def _update_intensity_and_motion(self, luma: U8) -> None:
        now, before = self.features["intensity"].levels, self._previous_intensity
        for level in LEVELS:
            now[level], before[level] = before[level], now[level]
        self._workers.over_rows(self._level_1.shape, reduce5, luma, self._level_1)
        self._build(self._level_1, now)
        if self._first_frame:
            return  # nothing has moved yet, and the motion pyramids start as zeros
        for name, (dx, dy) in DIRECTIONS.items():
            for level, motion in self.features[f"motion {name}"].levels.items():
                self._workers.over_rows(motion.shape, features.reichardt, now[level], before[level], dx, dy, motion)

    def _update_orientation(self, luma: U8) -> None:
        over_rows = self._workers.over_rows
        over_rows(self._level_1.shape, reduce9, luma, self._level_1)
        self._build(self._level_1, self._smooth, reduce9)
        for level, smooth in self._smooth.items():
            over_rows(smooth.shape, blur9, smooth, self._blurred[level])
            over_rows(smooth.shape, features.band_pass, smooth, self._blurred[level], self._band[level])
            for degrees, taps in self._gabor_taps.items():
                energy = self.features[f"orientation {degrees}"].levels[level]
                over_rows(smooth.shape, features.gabor_energy, self._band[level], taps, energy)
                features.fade(energy, 5, after_gabor=True)

    def _update_colour(self, frame: Frame) -> None:
        to_bgr_q20 = np.rint(frame.yuv_to_bgr() * 2**20).astype(np.int32)
        bands = self._workers.bands(len(self._level_1))

        def reduce_opponents(worker: int) -> None:
            for rows, source_rows in _strips(frame.height, *bands[worker]):
                strips = self._opponent_strips[:, worker, : source_rows.stop - source_rows.start]
                bgr = frame.pixels[source_rows]
                if frame.chroma is not None:
                    bgr, black = self._bgr_strip[worker, : len(bgr)], 16 * frame.limited_range
                    pixels.bgr_from_yuv(frame.pixels, *frame.chroma, source_rows.start, black, to_bgr_q20, bgr)
                pixels.opponents_from_bgr(bgr, pixels.OPPONENT_GAIN_Q22, *strips)
                for strip, level_1 in zip(strips, self._opponents_1, strict=True):
                    _reduce_strip(strip, level_1, rows, source_rows)

        if frame.has_colour:
            self._workers.each(reduce_opponents)
        else:
            self._opponents_1.fill(0)
        self._build(self._opponents_1[0], self.features["colour red-green"].levels)
        self._build(self._opponents_1[1], self.features["colour blue-yellow"].levels)
