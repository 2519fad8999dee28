"""A generated desert with heat shimmer, swaying scrub, cloud shadows, sensor noise and one small walker."""

import math
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Box, Frame, Pixels, check_frame_size
from farwatch.tools.synthetic.ground import add_noise, smooth_field
from farwatch.tools.synthetic.outlines import walker
from farwatch.tools.synthetic.sprites import paste, plain_sprite

_HORIZON, _WALKER_LINE = 0.30, 0.42  # shares of the height
_SPARE_PX = 256  # the fields of noise, shimmer and shadow are this much larger than needed, and each frame cuts anew
_STRIDE_PER_S = 0.8  # of the walker's height, as for 1.4 m/s
_WALKER_SHADE = 80
_SWAYING_BUSHES = 24
_SHIMMER_PX = 0.5  # a standard deviation

_flat_field = partial(smooth_field, stretch=3)  # as flat ground looks from afar


class Desert:
    """The same seed gives the same frames, in any order. The landscape is drawn once, so a frame is a few passes."""

    def __init__(
        self,
        width: int = 2560,
        height: int = 1600,
        *,
        fps: float = 3.0,
        seed: int = 0,
        walker_px: int = 15,
        walker_frames: range = range(66, 1 << 30),
        noise: float = 2.0,
    ) -> None:
        """`walker_px` is the walker's height, and `noise` is a standard deviation."""
        check_frame_size(width, height)
        self.width, self.height, self.fps = width, height, fps
        self._seed, self._walker_px, self._walker_frames = seed, walker_px, walker_frames
        random = np.random.default_rng(seed)
        landscape, self._bushes = _landscape(width, height, random)
        luma, red, blue = cv2.split(cv2.cvtColor(landscape, cv2.COLOR_BGR2YCrCb))
        self._luma, self._chroma = luma, (blue[::2, ::2].copy(), red[::2, ::2].copy())

        self._noise = np.full((height + _SPARE_PX, width + _SPARE_PX), 128, np.uint8)
        for row in self._noise[:, None]:  # all at once would take four bytes a pixel
            row[:] = add_noise(row, noise, random)
        self._horizon = round(_HORIZON * height)
        clouds = _flat_field((height - self._horizon, width + _SPARE_PX), max(width / 5, 200), random)
        self._sunlight = (235 + 20 * np.tanh(clouds)).astype(np.uint8)
        self._hot_rows = slice(round(0.26 * height), round(0.38 * height))
        rows = self._hot_rows.stop - self._hot_rows.start
        self._wobble = _SHIMMER_PX * _flat_field((rows + _SPARE_PX, width + _SPARE_PX), 12, random)
        self._columns, self._rows = np.meshgrid(
            np.arange(width, dtype="f"), np.arange(height, dtype="f")[self._hot_rows]
        )

    def frames(self, count: int) -> Iterator[Frame]:
        return map(self.frame, range(1, count + 1))

    def frame(self, number: int) -> Frame:
        """Frames count from 1. They are full-range YUV 4:2:0."""
        random, time = np.random.default_rng([self._seed, number]), (number - 1) / self.fps
        luma = np.array(self._luma, np.uint8)
        across, down = (_cut(self._wobble, self._rows.shape, random) for _ in range(2))
        luma[self._hot_rows] = cv2.remap(
            self._luma, self._columns + across, self._rows + down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
        )
        for index, bush in enumerate(self._bushes):
            _sway(luma, bush, 0.03 * math.sin(1.7 * time + index) + 0.02 * random.standard_normal())
        if feet := self._feet(number):
            paste(luma, plain_sprite(walker(self._walker_px, time), _WALKER_SHADE), feet - 0.5j * self._walker_px)
        drift, ground = round(_SPARE_PX / 2 * (1 + math.sin(time / 40))), luma[self._horizon :]
        cv2.multiply(ground, self._sunlight[:, drift : drift + self.width], dst=ground, scale=1 / 255)
        cv2.addWeighted(luma, 1, _cut(self._noise, luma.shape, random), 1, -128, dst=luma)
        return Frame(luma, time, (np.asarray(self._chroma[0]), np.asarray(self._chroma[1])))

    def walker(self, number: int) -> Box | None:
        """The walker's true box in a frame, if it is there."""
        if not (feet := self._feet(number)):
            return None
        width = math.ceil(self._walker_px / 2)
        return Box(round(feet.real - width / 2), round(feet.imag - self._walker_px), width, self._walker_px)

    def is_on_walker(self, box: Box, number: int) -> bool:
        """Whether a box in a frame is no further from the walker than the walker is tall."""
        walker = self.walker(number)
        return walker is not None and walker.gap_to(box) <= self._walker_px

    def _feet(self, number: int) -> complex | None:
        walked = (number - self._walker_frames.start) / self.fps * _STRIDE_PER_S * self._walker_px
        x = 0.3 * self.width + walked
        y = _WALKER_LINE * self.height + self._walker_px + self._walker_px * math.sin(walked / self._walker_px / 8)
        return complex(x, y) if number in self._walker_frames and x < self.width - self._walker_px else None


def _cut(field: NDArray[np.generic], shape: tuple[int, ...], random: np.random.Generator) -> cv2.typing.MatLike:
    top, left = random.integers(_SPARE_PX, size=2)
    return np.asarray(field[top : top + shape[0], left : left + shape[1]])


def _landscape(width: int, height: int, random: np.random.Generator) -> tuple[Pixels, list[Box]]:
    horizon, depth = round(_HORIZON * height), np.linspace(0, 1, height)
    stops = [0, _HORIZON, _HORIZON + 1e-3, 0.5, 1]
    colours = np.array([(205, 160, 115), (228, 218, 208), (172, 190, 205), (135, 172, 203), (105, 150, 190)])
    shades = np.stack([np.interp(depth, stops, channel) for channel in colours.T], axis=-1).astype(np.uint8)
    picture = np.repeat(shades[:, None], width, axis=1)

    for tallest, colour in ((0.13, (196, 178, 170)), (0.08, (170, 160, 164)), (0.035, (146, 152, 168))):
        ridge = sum(_flat_field((1, width), width / 2**octave, random)[0] / 1.9**octave for octave in range(2, 9))
        tops = horizon - tallest * height * (0.55 + 1.1 * np.asarray(ridge)).clip(0.05)
        outline = np.array([(0, horizon), *enumerate(tops), (width, horizon)]) * 16
        cv2.fillPoly(picture, [outline.astype(np.int32)], colour, cv2.LINE_AA, shift=4)

    bushes, ground = [], picture[horizon:]
    for nearness in np.sort(random.random(width * height // 2500) ** 2.5):
        radius = (1.5 + nearness * height / 70) * random.uniform(0.3, 1)
        x, y = random.uniform(0, width), horizon + 3 + nearness * (height - horizon)
        if abs(y - _WALKER_LINE * height) > 0.03 * height or radius < 3:  # the walker keeps to open ground
            _draw_bush(picture, complex(x, y), radius, nearness, random)
            bushes.append(Box(*(round(value) for value in (x - 2 * radius, y - 2 * radius, 4 * radius, 3 * radius))))

    relief = np.zeros(ground.shape[:2], np.float32)
    for grain_px, strength in ((5, 3.0), (14, 3.0), (50, 3.0), (190, 4.0), (700, 5.0)):
        relief += strength * _flat_field((len(ground), width), grain_px, random)
    for channel in range(3):
        ground[..., channel] = (ground[..., channel] + relief).clip(0, 255)
    whole = [bush for bush in bushes if 0 <= bush.x < width - bush.width and bush.y + bush.height < height]
    return picture, whole[::-7][:_SWAYING_BUSHES]


def _draw_bush(picture: Pixels, root: complex, radius: float, nearness: float, random: np.random.Generator) -> None:
    haze = (1 - nearness) ** 6 * 0.65
    for _ in range(3 + int(2 * radius)):
        tuft = root + radius * complex(random.uniform(-1, 1), -random.uniform(0, 0.9)) * random.uniform(0.5, 1)
        colour = (1 - haze) * np.array([62, 98, 100]) * random.uniform(0.7, 1.3) + haze * np.array([172, 186, 198])
        centre = round(16 * tuft.real), round(16 * tuft.imag)
        cv2.circle(picture, centre, round(16 * (0.4 + radius / 6)), colour.tolist(), cv2.FILLED, cv2.LINE_AA, shift=4)


def _sway(luma: Pixels, bush: Box, lean: float) -> None:
    patch = luma[bush.y : bush.y + bush.height, bush.x : bush.x + bush.width]
    shear = np.array([[1, lean, -lean * bush.height * 2 / 3], [0, 1, 0]])
    patch[:] = cv2.warpAffine(patch, shear, (bush.width, bush.height), borderMode=cv2.BORDER_REFLECT)
