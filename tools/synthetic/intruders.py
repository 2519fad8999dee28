"""Targets on every kind of course, to paste into real footage."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Box, Pixels
from farwatch.tools.synthetic.ground import smooth_field
from farwatch.tools.synthetic.sprites import Sprite, covered, paste, resize_sprite

_STEPS = 100
_SHARES = np.linspace(0, 1, _STEPS)
_POSES_PER_S = 6.0


class Course(NamedTuple):
    """Evenly spaced in time."""

    places: NDArray[np.complex128]
    growth: NDArray[np.float64] = np.ones(_STEPS)
    """Times the full size."""


def _heading(random: np.random.Generator) -> complex:
    """Mostly sideways, as things on the ground go."""
    angle = random.normal(0, 0.3) if random.random() < 0.7 else random.uniform(0, math.tau)
    return complex(random.choice([-1, 1]) * np.exp(1j * angle))


def _wobble(random: np.random.Generator, turns: float) -> NDArray[np.float32]:
    return smooth_field((1, _STEPS), _STEPS / turns, random).ravel()


def _going(velocities: NDArray[np.complexfloating] | complex, seconds: float) -> Course:
    return Course(np.cumsum(np.broadcast_to(velocities, _STEPS), dtype=np.complex128) * seconds / _STEPS)


def straight(slowest: float, fastest: float) -> Callable[[np.random.Generator, float], Course]:
    """Speeds are in pixels a second."""
    return lambda random, seconds: _going(random.uniform(slowest, fastest) * _heading(random), seconds)


def head_on(random: np.random.Generator, seconds: float) -> Course:
    drift = _going(random.uniform(0, 1.5) * (1j + random.normal(0, 0.4)), seconds)
    return Course(drift.places, 1 / np.linspace(random.uniform(1.2, 1.8), 1, _STEPS))


def wandering(random: np.random.Generator, seconds: float) -> Course:
    return _going(random.uniform(6, 20) * _heading(random) * np.exp(1.3j * _wobble(random, seconds / 1.2)), seconds)


def stop_and_go(random: np.random.Generator, seconds: float) -> Course:
    is_going = (np.linspace(0, seconds, _STEPS) / random.uniform(1.6, 3) + random.random()) % 1 < 0.5
    return _going(random.uniform(10, 25) * _heading(random) * is_going, seconds)


def in_place(random: np.random.Generator, seconds: float) -> Course:
    sway = _wobble(random, seconds) + 0.6j * _wobble(random, seconds)
    return Course(np.asarray(random.choice([0, 0.5, 1, 2]) * sway, complex))


COURSES: dict[str, Callable[[np.random.Generator, float], Course]] = {
    "crossing": straight(10, 30),
    "slow": straight(2, 5),
    "head-on": head_on,
    "wandering": wandering,
    "stop and go": stop_and_go,
    "fast": straight(45, 90),
}


def placed(course: Course, width: int, height: int, random: np.random.Generator) -> Course:
    """Move a course so that it lies in the frame, or if it is too long, so that its middle does."""
    offsets = []
    for along, side in ((course.places.real, width), (course.places.imag, height)):
        offsets.append(random.uniform(*sorted([16 - along.min(), side - 16 - along.max()])))
    return Course(course.places + complex(*offsets), course.growth)


@dataclass(eq=False)
class Intruder:
    poses: Sequence[Sprite]
    """In grey, with shades that lie about 0."""
    size_px: float
    contrast: float
    """Grey levels from the ground behind it. The sign turns if that would leave black to white."""
    course: Course
    start_s: float
    stop_s: float
    adapts: bool = True
    """Whether it keeps its contrast as the ground changes, or the shade that it began with."""
    smear_s: float = 0.0
    """The exposure."""
    shown: Callable[[float], float] = lambda _: 1.0
    """The share of its height that is in sight, from the seconds since its start."""
    waits: bool = False
    """Whether it stands at the start of its course from the first frame on."""
    _ground: float | None = field(default=None, init=False)
    _resized: dict[tuple[int, int], Sprite] = field(default_factory=dict, init=False)

    def box(self, time: float) -> Box | None:
        if (sprite := self._sprite(time)) is None:
            return None
        height, width = sprite.shape[:2]
        corner = self.centre(time) - complex(width, height) / 2
        return Box(round(corner.real), round(corner.imag), width, height)

    def centre(self, time: float) -> complex:
        return complex(self._along(self.course.places, time))

    def paint(self, picture: Pixels, time: float) -> float:
        """Blend it into a grey picture, in place. Return the root of the summed squares of the change."""
        if (sprite := self._sprite(time)) is None:
            return 0
        centre = self.centre(time)
        if (smear := round(abs((centre - self.centre(time - self.smear_s)).real))) > 1:
            sprite = _smeared(sprite, smear)
        region, _ = covered(picture, sprite.shape, centre)
        if not region.size:
            return 0
        before, ground = region.copy(), cv2.mean(region)[0]
        if self._ground is None:
            self._ground = ground
            self.contrast *= 1 if 10 < ground + self.contrast < 245 else -1
        self._ground += 0.3 * self.adapts * (ground - self._ground)
        paste(picture, sprite + np.array([self._ground + self.contrast, 0], np.float32), centre)
        return float(cv2.norm(region, before))

    def _along(self, values: NDArray[np.inexact], time: float) -> complex:
        return complex(np.interp((time - self.start_s) / (self.stop_s - self.start_s), _SHARES, values))

    def _sprite(self, time: float) -> Sprite | None:
        if not ((self.waits or self.start_s <= time) and time < self.stop_s):
            return None
        size = max(round(self.size_px * self._along(self.course.growth, time).real), 1)
        key = int(_POSES_PER_S * time) % len(self.poses), size
        if key not in self._resized:
            self._resized[key] = resize_sprite(self.poses[key[0]], size)
        rows = round(len(self._resized[key]) * min(self.shown(time - self.start_s), 1))
        return self._resized[key][:rows] if rows > 0 else None


def _smeared(sprite: Sprite, length_px: int) -> Sprite:
    sprite = np.pad(sprite, ((0, 0), (length_px // 2,) * 2, (0, 0)))
    shade, opacity = (cv2.blur(plane, (length_px, 1)) for plane in (sprite[..., 0] * sprite[..., 1], sprite[..., 1]))
    return np.dstack([shade / np.maximum(opacity, 1e-6), opacity]).astype(np.float32)
