"""The centre-surround maps of Itti's saliency model, from pyramids that span the whole frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.surprise.opponents import Opponents
from farwatch.edge.detector.workers import Job, Scratch, Stage, Workers
from farwatch.edge.frame import Frame
from farwatch.kernels import features, flicker
from farwatch.kernels.planes import I32, U8, Plane, level_shape
from farwatch.kernels.poisson import Q11_TO_Q15, Maps
from farwatch.kernels.pyramid import Filter, blur9, reduce5, reduce9
from farwatch.kernels.ring import Ring
from farwatch.kernels.vectors import new_plane

LEVELS = range(2, 9)
MAP_LEVEL = 4
SCALES = ((2, 5), (2, 6), (3, 6), (3, 7), (4, 7), (4, 8))
"""The centre and surround level of a feature's six maps."""
FADE_DEPTH = {2: 3, 3: 1, 4: 0}
"""By centre level, as in a chip of 256×270 pixels. In proportion to a whole frame it would dim a quarter of it."""
GABOR_FADE_DEPTH, GABOR_GAIN = 5, 20
ORIENTATIONS = (0, 45, 90, 135)
DIRECTIONS = {"right": (1, 0), "up": (0, -1), "left": (-1, 0), "down": (0, 1)}

Pyramid = dict[int, I32]


@dataclass(frozen=True, slots=True)
class Feature:
    levels: Pyramid
    gain: int = 1
    rectify: bool = False


class Result(NamedTuple):
    maps: Maps
    """Features × scales × rows × columns."""
    to_q15: np.int32 | np.float32

    @property
    def grey_levels(self) -> NDArray[np.float64]:
        return np.multiply(self.maps, self.to_q15 / 2**15, dtype=np.float64)


def _new_pyramid(shape: tuple[int, int], more_rows: int = 0) -> Pyramid:
    shapes = {level: level_shape(shape, level) for level in LEVELS}
    return {level: new_plane((rows + more_rows, columns), np.int32) for level, (rows, columns) in shapes.items()}


def _odd(level: int) -> int:
    return int(level == MAP_LEVEL)  # keeping the odd samples once centres each cell on its 16×16 pixels


def _fill_level(how: Filter, level_1: Plane, pyramid: Pyramid, level: int, _: object, start: int, stop: int) -> None:
    how(pyramid.get(level - 1, level_1), pyramid[level], start, stop, top=_odd(level), left=_odd(level))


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
        self._level_1 = new_plane(level_shape(shape, 1), np.uint16)
        self._level_3 = Scratch(partial(new_plane, level_shape(shape, 3), np.int32))
        self.features = {"flicker": Feature(_new_pyramid(self.shape))} | self._more_features()
        self.maps = new_plane((len(SCALES) * len(self.features), *level_shape(shape, MAP_LEVEL)), np.int32)
        self.ring = Ring(level_shape(shape, MAP_LEVEL))
        self.rings_q15 = new_plane((len(self.maps), *self.ring.blocks), np.int32)
        self._own_result = Result(self.maps.reshape(-1, len(SCALES), *self.maps.shape[1:]), Q11_TO_Q15)
        self.result = self._own_result
        """Of the latest frame. A back end that runs in place of `update` sets this, and fills `rings_q15`."""
        self._flicker_jobs = self._plan(
            [
                partial(flicker.reduce_change, self._previous_luma, self._level_1),
                partial(flicker.remember_ends, self._previous_luma),
            ],
            (self._level_1, self.features["flicker"].levels),
        )
        fades = {level: features.fade_of(level_shape(shape, level), depth) for level, depth in FADE_DEPTH.items()}
        maps = zip(product(self.features.values(), SCALES), self.maps, self.rings_q15, strict=True)
        self._map_jobs = [
            Job(_update_map, (self._level_3, *scale, feature, fades[scale[0]], map_q11, self.ring, ring_q15))
            for (feature, scale), map_q11, ring_q15 in sorted(maps, key=lambda each: each[0][1][0])
        ]

    def update(self, luma: Picture, frame: Frame) -> None:
        self._update_features(luma.whole(), frame)
        self._first_frame, self.result = False, self._own_result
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


def _update_map(
    level_3: Scratch[I32],
    centre: int,
    surround: int,
    feature: Feature,
    fade: features.Fade,
    map_q11: I32,
    ring: Ring,
    ring_q15: I32,
) -> None:
    contrast = feature.levels[centre], feature.levels[surround], surround - centre, feature.gain, feature.rectify, fade
    if centre == MAP_LEVEL:
        features.centre_surround(*contrast, 0, map_q11)
    elif centre == 3:
        features.reduced_centre_surround(*contrast, _odd(MAP_LEVEL), map_q11)
    else:
        features.reduced_centre_surround(*contrast, _odd(3), level_3.own)
        reduce9(level_3.own, map_q11, 0, len(map_q11), top=_odd(MAP_LEVEL), left=_odd(MAP_LEVEL))
    ring.fill(map_q11, ring_q15)


class AllMaps(FlickerMaps):
    """Flicker, intensity, four orientations, four directions of motion and, given colour, two opponents: 72 maps."""

    def __init__(self, shape: tuple[int, int], has_colour: bool, workers: Workers) -> None:
        self._has_colour = has_colour
        super().__init__(shape, workers)
        self._previous_intensity, self._smooth, self._blurred = (_new_pyramid(self.shape) for _ in range(3))
        self._band = _new_pyramid(shape, more_rows=8)
        self._gabor_taps = {degrees: features.gabor_taps_q13(degrees) for degrees in ORIENTATIONS}
        self._gabor_fades = {
            level: features.fade_of(level_shape(shape, level), GABOR_FADE_DEPTH, after_gabor=True) for level in LEVELS
        }
        self._intensity_jobs, self._smooth_jobs = (
            self._plan([partial(_fill_level_1, how, self._level_1)], (self._level_1, pyramid), how=how)
            for how, pyramid in ((reduce5, self.features["intensity"].levels), (reduce9, self._smooth))
        )
        if has_colour:
            opponents = Opponents(shape)
            pyramids = (self.features[f"colour {pair}"].levels for pair in ("red-green", "blue-yellow"))
            self._colour_jobs = self._plan([opponents.fill], *zip(opponents.level_1, pyramids, strict=True))

    def _more_features(self) -> dict[str, Feature]:
        colours = ["colour red-green", "colour blue-yellow"] if self._has_colour else []
        plain = ["intensity", *colours, *(f"motion {name}" for name in DIRECTIONS)]
        oriented = {f"orientation {each}": Feature(_new_pyramid(self.shape), GABOR_GAIN, True) for each in ORIENTATIONS}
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

        def move(level: int, forth: str, back: str) -> None:
            motions = (self.features[f"motion {name}"].levels[level] for name in (forth, back))
            features.reichardt(now[level], before[level], *DIRECTIONS[forth], *motions)

        self._workers.for_each(
            move, [(level, *pair) for level in LEVELS for pair in (("right", "left"), ("down", "up"))]
        )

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
        features.gabor_energy(self._band[level], self._gabor_taps[degrees], self._gabor_fades[level], energy)
