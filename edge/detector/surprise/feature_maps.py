"""The centre-surround maps of Itti's saliency model, from pyramids that span the whole frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from farwatch.edge.detector.surprise.opponents import Opponents
from farwatch.edge.detector.workers import Job, Scratch, Stage, Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import features, flicker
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

Pyramid = dict[int, I32]


@dataclass(frozen=True, slots=True)
class Feature:
    levels: Pyramid
    gain: int = 1
    rectify: bool = False


def _new_pyramid(shape: tuple[int, int], margin: int = 0) -> Pyramid:
    return {level: np.zeros(np.add(level_shape(shape, level), 2 * margin), np.int32) for level in LEVELS}


def _reduce(how: Filter, finer: Plane, plane: Plane, level: int, start: int, stop: int) -> None:
    odd = int(level == MAP_LEVEL)  # keeping the odd samples once centres each cell on its 16×16 pixels
    how(finer, plane, start, stop, top=odd, left=odd)


def _fill_level(how: Filter, level_1: Plane, pyramid: Pyramid, level: int, _: object, start: int, stop: int) -> None:
    _reduce(how, pyramid.get(level - 1, level_1), pyramid[level], level, start, stop)


def _fill_top(how: Filter, pyramid: Pyramid, _: object) -> None:
    for level in range(MAP_LEVEL + 1, LEVELS.stop):
        how(pyramid[level - 1], pyramid[level], 0, len(pyramid[level]))


def _fill_level_1(how: Filter, level_1: Plane, luma: U8, start: int, stop: int) -> None:
    how(luma, level_1, start, stop)


class FlickerMaps:
    """The six maps of the change from one frame to the next. `maps` holds them in the order of `SCALES`, in Q11."""

    def __init__(self, shape: tuple[int, int], workers: Workers) -> None:
        self.shape, self._workers = shape, workers
        self._previous_luma = np.empty(shape, np.uint8)
        self._first_frame = True
        self._level_1 = np.empty(level_shape(shape, 1), np.uint16)
        self._contrast = Scratch(partial(_new_pyramid, shape))
        self.features = {"flicker": Feature(_new_pyramid(self.shape))} | self._more_features()
        self.maps = np.empty((len(SCALES) * len(self.features), *level_shape(shape, MAP_LEVEL)), np.int32)
        self._flicker_jobs = self._plan(
            [
                partial(flicker.reduce_change, self._previous_luma, self._level_1),
                partial(flicker.remember_ends, self._previous_luma),
            ],
            (self._level_1, self.features["flicker"].levels),
        )
        self._map_jobs = [
            Job(_update_map, (self._contrast, *scale, feature, map_q11))
            for index, scale in enumerate(SCALES)
            for feature, map_q11 in zip(self.features.values(), self.maps[index :: len(SCALES)], strict=True)
        ]

    def update(self, luma: U8, frame: Frame) -> None:
        self._update_features(luma, frame)
        self._first_frame = False
        self._workers.run(self._map_jobs)

    def _more_features(self) -> dict[str, Feature]:
        return {}

    def _plan(
        self, first: Sequence[Callable[..., None]], *pyramids: tuple[Plane, Pyramid], how: Filter = reduce5
    ) -> list[Job]:
        """Jobs that take a picture: the `first` stages fill level 1, and from each level 1 the rest build a pyramid."""
        stages = [Stage(len(self._level_1), fill) for fill in first] + [
            Stage(len(pyramid[level]), partial(_fill_level, how, level_1, pyramid, level))
            for level_1, pyramid in pyramids
            for level in range(LEVELS.start, MAP_LEVEL + 1)
        ]
        jobs = self._workers.plan(stages, self._previous_luma.size)
        return jobs + [Job(partial(_fill_top, how, pyramid), needs=range(len(jobs))) for _, pyramid in pyramids]

    def _update_features(self, luma: U8, frame: Frame) -> None:
        if self._first_frame:
            self._previous_luma[:] = luma
        self._workers.run(self._flicker_jobs, luma)


def _update_map(scratch: Scratch[Pyramid], centre: int, surround: int, feature: Feature, map_q11: I32) -> None:
    planes = scratch.own | {MAP_LEVEL: map_q11}
    sources = feature.levels[centre], feature.levels[surround]
    features.centre_surround(*sources, surround - centre, feature.gain, feature.rectify, planes[centre])
    features.fade(planes[centre], FADE_DEPTH[centre])
    for level in range(centre + 1, MAP_LEVEL + 1):
        _reduce(reduce9, planes[level - 1], planes[level], level, 0, len(planes[level]))


class AllMaps(FlickerMaps):
    """Flicker, intensity, four orientations, four directions of motion and, given colour, two opponents: 72 maps."""

    def __init__(self, shape: tuple[int, int], has_colour: bool, workers: Workers) -> None:
        self._has_colour = has_colour
        super().__init__(shape, workers)
        self._previous_intensity, self._smooth, self._blurred = (_new_pyramid(self.shape) for _ in range(3))
        self._band = _new_pyramid(shape, margin=4)
        self._gabor_taps = {degrees: features.gabor_taps_q13(degrees) for degrees in ORIENTATIONS}
        self._intensity_jobs, self._smooth_jobs = (
            self._plan([partial(_fill_level_1, how, self._level_1)], (self._level_1, pyramid), how=how)
            for how, pyramid in ((reduce5, self.features["intensity"].levels), (reduce9, self._smooth))
        )
        if has_colour:
            opponents = Opponents(shape)
            pyramids = (self.features[f"colour {pair}"].levels for pair in ("red-green", "blue-yellow"))
            self._colour_jobs = self._plan([opponents.fill], *zip(opponents.level_1, pyramids, strict=True))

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
            self._workers.run(self._colour_jobs, frame)

    def _update_intensity_and_motion(self, luma: U8) -> None:
        now, before = self.features["intensity"].levels, self._previous_intensity
        for level in LEVELS:
            now[level], before[level] = before[level], now[level]
        self._workers.run(self._intensity_jobs, luma)
        if self._first_frame:
            return  # nothing has moved yet, and the motion pyramids start as zeros

        def move(level: int, name: str) -> None:
            motion = self.features[f"motion {name}"].levels[level]
            features.reichardt(now[level], before[level], *DIRECTIONS[name], motion, 0, len(motion))

        self._workers.for_each(move, product(LEVELS, DIRECTIONS))

    def _update_orientation(self, luma: U8) -> None:
        self._workers.run(self._smooth_jobs, luma)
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
