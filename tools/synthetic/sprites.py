"""Artificial targets: cut-outs that are resized, coloured like their surroundings and pasted into frames."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from farwatch.edge.frame import Pixels
from farwatch.tools.synthetic.outlines import Outline

Sprite = NDArray[np.float32]
"""Height × width × channels: blue, green and red (or just grey) from 0 to 255, and then opacity from 0 to 1."""

LEAST_CONTRAST = 4.0  # grey levels; matched to a clear sky, a target would otherwise not exist

_LUMA = np.array([0.114, 0.587, 0.299], np.float32)


def generated_sprites(seed: int = 0) -> list[Sprite]:
    """A walker, a car, a drone, a boat and an animal, as mottled silhouettes 80 pixels long."""
    # Each is a union of ellipses: centre x, centre y, half width, half height.
    outlines = [
        [(14, 7, 6, 7), (14, 31, 13, 19), (8, 61, 5, 18), (20, 61, 5, 18)],
        [(40, 22, 39, 10), (38, 12, 22, 12), (17, 31, 7, 7), (63, 31, 7, 7)],
        [(40, 14, 13, 9), (40, 9, 31, 3), (13, 3, 13, 3), (66, 3, 13, 3), (30, 23, 2, 7), (50, 23, 2, 7)],
        [(40, 22, 39, 7), (46, 10, 13, 10)],
        [(35, 24, 30, 13), (69, 10, 10, 9), (0, 22, 6, 3), (14, 44, 4, 16), (55, 44, 4, 16)],
    ]
    random = np.random.default_rng(seed)
    sprites = []
    for ellipses in outlines:
        opacity = np.zeros((80, 80), np.uint8)
        for x, y, half_width, half_height in ellipses:
            cv2.ellipse(opacity, (x, y), (half_width, half_height), 0, 0, 360, (1,), cv2.FILLED)
        patches = random.uniform(40, 200, (5, 5, 1)) + random.uniform(-20, 20, (5, 5, 3))
        x, y, width, height = cv2.boundingRect(opacity)
        sprite = np.dstack([cv2.resize(patches, (80, 80)), opacity]).astype(np.float32)
        sprites.append(sprite[y : y + height, x : x + width])
    return sprites


def plain_sprite(outline: Outline, shade: ArrayLike) -> Sprite:
    """`shade` is one grey level, or blue, green and red."""
    return np.dstack([np.full((*outline.shape, np.size(shade)), shade, np.float32), outline])


def resize_sprite(sprite: Sprite, size: int) -> Sprite:
    """Return the sprite with its longest side at `size` pixels."""
    scale = size / max(sprite.shape[:2])
    shape = max(1, round(sprite.shape[1] * scale)), max(1, round(sprite.shape[0] * scale))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    resized = np.asarray(cv2.resize(_premultiplied(sprite), shape, interpolation=method), np.float32)
    resized[..., :-1] /= np.maximum(resized[..., -1:], 1e-6)
    return resized


def camouflage(sprite: Sprite, surroundings: Pixels, *, offset: float = 0) -> Sprite:
    """Give the sprite the mean colour of some BGR pixels, and their contrast (the standard deviation of luma).

    `offset` makes the whole sprite lighter or darker, in grey levels.
    """
    behind = surroundings.reshape(-1, 3).astype(np.float64)
    contrast = max(LEAST_CONTRAST, float((behind @ _LUMA).std()))
    colours, opacity = sprite[..., :3], sprite[..., 3]
    pattern = colours - np.average(colours.reshape(-1, 3), axis=0, weights=opacity.ravel())
    own_contrast = np.sqrt(np.average((pattern @ _LUMA) ** 2, weights=opacity))
    matched = behind.mean(axis=0) + offset + pattern * contrast / max(own_contrast, 1.0)
    return np.dstack([matched.clip(0, 255), opacity]).astype(np.float32)


def paste(picture: Pixels, sprite: Sprite, centre: complex) -> None:
    """Blend the sprite into a picture, in place, at a fraction of a pixel. It may overhang the edges."""
    region, corner = covered(picture, sprite.shape, centre)
    if region.size:
        shift = np.array([[1, 0, corner.real], [0, 1, corner.imag]])
        layer = cv2.warpAffine(_premultiplied(sprite), shift, (region.shape[1], region.shape[0]))
        region = np.atleast_3d(region)
        region[:] = np.rint(layer[..., :-1] + (1 - layer[..., -1:]) * region).clip(0, 255)


def covered(picture: Pixels, shape: tuple[int, ...], centre: complex) -> tuple[Pixels, complex]:
    """Return a view of the pixels that a sprite of this shape touches, and where its corner lies in that view."""
    height, width = shape[:2]
    corner = centre - complex(width, height) / 2
    x, y = int(corner.real), int(corner.imag)
    left, top = max(0, x), max(0, y)
    return picture[top : max(0, y + height + 1), left : max(0, x + width + 1)], corner - complex(left, top)


def _premultiplied(sprite: Sprite) -> Sprite:
    """Weight colour by opacity, so that resampling does not drag in the colour of transparent pixels."""
    return np.dstack([sprite[..., :-1] * sprite[..., -1:], sprite[..., -1]])
