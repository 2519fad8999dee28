"""Textured ground and sensor noise, from which the scenes are made."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Pixels

_GRAINS_PX = 2, 4, 8, 16, 32, 64


def log_uniform(random: np.random.Generator, least: float, most: float) -> float:
    return math.exp(random.uniform(math.log(least), math.log(most)))


def smooth_field(
    shape: tuple[int, ...], grain_px: float, random: np.random.Generator, *, stretch: float = 1
) -> NDArray[np.float32]:
    """Random hills of about unit height, `grain_px` wide and `stretch` times less tall. A third axis is channels."""
    rows, columns, *channels = shape
    knots = (round(rows / grain_px * stretch) + 2, round(columns / grain_px) + 2, *channels)
    hills = cv2.resize(random.standard_normal(knots, np.float32), (columns, rows), interpolation=cv2.INTER_CUBIC)
    return np.asarray(hills, np.float32).reshape(shape)


def texture(shape: tuple[int, ...], random: np.random.Generator) -> NDArray[np.float32]:
    """Detail at every scale, about 0, with a standard deviation of about 2."""
    return np.asarray(sum(smooth_field(shape, grain_px, random) for grain_px in _GRAINS_PX), np.float32)


def add_noise(picture: Pixels | NDArray[np.floating], sigma: float, random: np.random.Generator) -> Pixels:
    """Return 8-bit pixels, with Gaussian noise that is independent for each pixel and colour."""
    noise = random.standard_normal(picture.shape, np.float32) if sigma else picture
    return np.asarray(cv2.addWeighted(picture, 1, noise, sigma, 0, dtype=cv2.CV_8U), np.uint8)


def shimmering_ground(frames: int, size: tuple[int, int], random: np.random.Generator) -> Iterator[Pixels]:
    """BGR pictures of ground of a random colour and contrast, which shimmers a little and whose light drifts."""
    width, height = size
    detail = texture((height, width, 1), random) + 0.25 * texture((height, width, 3), random)
    ground = (random.uniform(80, 150) + random.uniform(-20, 20, 3) + random.uniform(3, 9) * detail).astype(np.float32)
    places = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    sway_px, sway = float(random.uniform(0.1, 0.6)), smooth_field(places.shape, 24, random)
    for index in range(frames):
        sway = 0.8 * sway + 0.6 * smooth_field(places.shape, 24, random)
        x, y = cv2.split(places + sway_px * sway)
        swayed = np.asarray(cv2.remap(ground, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT), np.float32)
        yield add_noise(swayed * (1 + 0.03 * math.sin(index / 25)), 1, random)
