"""The centre-surround maps of Itti's saliency model, from pyramids that span the whole frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from farwatch.edge.detector.workers import Scratch, Stage, Workers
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


def _new_pyramid(shape: tuple[int, int], margin: int = 0) -> Pyramid:
    return {level: np.zeros(np.add(level_shape(shape, level), 2 * margin), np.int32) for level in LEVELS}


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
        strip_shape = 2 * _STRIP_ROWS + 3, shape[1]
        self._strip = Scratch(lambda: np.empty(strip_shape, np.uint8))
        self._contrast = Scratch(partial(_new_pyramid, shape))
        self.features = {"flicker": Feature(_new_pyramid(self.shape))} | self._more_features()
        self.maps = np.empty((len(SCALES) * len(self.features), *level_shape(shape, MAP_LEVEL)), np.int32)

    def update(self, luma: U8, frame: Frame) -> None:
        self._update_features(luma, frame)
        self._first_frame = False
        self._workers.for_each(
            self._update_map,
            (
                (*scale, feature, map_q11)
                for index, scale in enumerate(SCALES)
                for feature, map_q11 in zip(self.features.values(), self.maps[index :: len(SCALES)], strict=True)
            ),
        )

    def _more_features(self) -> dict[str, Feature]:
        return {}

    def _build(self, first: Sequence[Stage], *pyramids: tuple[Plane, Pyramid], reduce: Filter = reduce5) -> None:
        """Run the stages that fill level 1, and from each level 1 build a pyramid. Its top is too small to share."""
        stages = [
            (level, Stage(len(plane), partial(_reduce_to(level, reduce), pyramid.get(level - 1, level_1), plane)))
            for level_1, pyramid in pyramids
            for level, plane in pyramid.items()
        ]
        self._workers.in_stages(
            [*first, *(stage for level, stage in stages if level <= MAP_LEVEL)], self._previous_luma.size
        )
        for level, (rows, fill) in stages:
            if level > MAP_LEVEL:
                fill(0, rows)

    def _update_features(self, luma: U8, frame: Frame) -> None:
        previous = luma if self._first_frame else self._previous_luma

        def reduce_difference(start: int, stop: int) -> None:
            for rows, source_rows in _strips(len(luma), start, stop):
                strip = self._strip.own[: source_rows.stop - source_rows.start]
                pixels.absolute_difference(luma[source_rows], previous[source_rows], strip)
                _reduce_strip(strip, self._level_1, rows, source_rows)

        def remember(start: int, stop: int) -> None:
            self._previous_luma[start:stop] = luma[start:stop]

        first = Stage(len(self._level_1), reduce_difference), Stage(len(luma), remember)
        self._build(first, (self._level_1, self.features["flicker"].levels))

    def _update_map(self, centre: int, surround: int, feature: Feature, map_q11: I32) -> None:
        planes = self._contrast.own | {MAP_LEVEL: map_q11}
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
        self._previous_intensity, self._smooth, self._blurred = (_new_pyramid(self.shape) for _ in range(3))
        self._band = _new_pyramid(shape, margin=4)
        self._gabor_taps = {degrees: features.gabor_taps_q13(degrees) for degrees in ORIENTATIONS}
        if has_colour:
            self._opponents_1 = np.empty((2, *self._level_1.shape), np.int16)
            strip_shape = self._strip.own.shape
            self._bgr_strip = Scratch(lambda: np.empty((*strip_shape, 3), np.uint8))
            self._opponent_strips = Scratch(lambda: np.empty((2, *strip_shape), np.int16))

    def _more_features(self) -> dict[str, Feature]:
        plain = ["intensity", *(f"motion {name}" for name in DIRECTIONS)]
        plain += ["colour red-green", "colour blue-yellow"] if self._has_colour else []
        oriented = {f"orientation {degrees}": Feature(_new_pyramid(self.shape), 20, True) for degrees in ORIENTATIONS}
        return {name: Feature(_new_pyramid(self.shape)) for name in plain} | oriented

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
        self._build([Stage(len(self._level_1), partial(reduce5, luma, self._level_1))], (self._level_1, now))
        if self._first_frame:
            return  # nothing has moved yet, and the motion pyramids start as zeros

        def move(level: int, name: str) -> None:
            motion = self.features[f"motion {name}"].levels[level]
            features.reichardt(now[level], before[level], *DIRECTIONS[name], motion, 0, len(motion))

        self._workers.for_each(move, product(LEVELS, DIRECTIONS))

    def _update_orientation(self, luma: U8) -> None:
        first = Stage(len(self._level_1), partial(reduce9, luma, self._level_1))
        self._build([first], (self._level_1, self._smooth), reduce=reduce9)
        for level, smooth in self._smooth.items():
            self._workers.over_rows(smooth.shape, self._pass_band, level)
        self._workers.for_each(self._filter, product(LEVELS, ORIENTATIONS))

    def _pass_band(self, level: int, start: int, stop: int) -> None:
        blur9(self._smooth[level], self._blurred[level], start, stop)
        features.band_pass(self._smooth[level], self._blurred[level], self._band[level], start, stop)

    def _filter(self, level: int, degrees: int) -> None:
        energy = self.features[f"orientation {degrees}"].levels[level]
        features.gabor_energy(self._band[level], self._gabor_taps[degrees], energy, 0, len(energy))
        features.fade(energy, 5, after_gabor=True)

    def _update_colour(self, frame: Frame) -> None:
        to_bgr_q20 = np.rint(frame.yuv_to_bgr() * 2**20).astype(np.int32)

        def reduce_opponents(start: int, stop: int) -> None:
            for rows, source_rows in _strips(frame.height, start, stop):
                strips = self._opponent_strips.own[:, : source_rows.stop - source_rows.start]
                bgr = frame.pixels[source_rows]
                if frame.chroma is not None:
                    bgr, black = self._bgr_strip.own[: len(bgr)], 16 * frame.limited_range
                    pixels.bgr_from_yuv(frame.pixels, *frame.chroma, source_rows.start, black, to_bgr_q20, bgr)
                pixels.opponents_from_bgr(bgr, pixels.OPPONENT_GAIN_Q22, *strips)
                for strip, level_1 in zip(strips, self._opponents_1, strict=True):
                    _reduce_strip(strip, level_1, rows, source_rows)

        if not frame.has_colour:
            self._opponents_1.fill(0)
        pyramids = (self.features[f"colour {pair}"].levels for pair in ("red-green", "blue-yellow"))
        first = [Stage(len(self._level_1), reduce_opponents)] if frame.has_colour else []
        self._build(first, *zip(self._opponents_1, pyramids, strict=True))
