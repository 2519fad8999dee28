"""Artificial targets: cut-outs that are resized, coloured like their surroundings and pasted into frames."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.errors import InputError
from farwatch.edge.frame import Pixels
from farwatch.tools.evaluation.pictures import read_image
from farwatch.tools.evaluation.truth import Box

Sprite = NDArray[np.float32]
"""Height × width × 4: blue, green and red from 0 to 255, and opacity from 0 to 1."""

LEAST_CONTRAST = 4.0  # grey levels; matched to a clear sky, a target would otherwise not exist

_LUMA = np.array([0.114, 0.587, 0.299], np.float32)


def load_sprites(folder: Path) -> list[Sprite]:
    """Read every PNG file in a folder, in order of name. Transparency gives the outline."""
    paths = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() == ".png")
    if not paths:
        raise InputError(f"{folder}: found no sprites (PNG files)")
    return [_load_sprite(path) for path in paths]


def _load_sprite(path: Path) -> Sprite:
    image = read_image(path, cv2.IMREAD_UNCHANGED)
    if image.ndim != 3 or image.shape[2] != 4 or not image[..., 3].any():
        raise InputError(f"{path}: a sprite needs an alpha channel that marks its outline")
    x, y, width, height = cv2.boundingRect((image[..., 3] > 0).astype(np.uint8))
    scale = np.array([255, 255, 255, 1]) / (256**image.itemsize - 1)
    return np.asarray(image[y : y + height, x : x + width] * scale, np.float32)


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
    rng = np.random.default_rng(seed)
    sprites = []
    for ellipses in outlines:
        opacity = np.zeros((80, 80), np.uint8)
        for x, y, half_width, half_height in ellipses:
            cv2.ellipse(opacity, (x, y), (half_width, half_height), 0, 0, 360, (1,), cv2.FILLED)
        patches = rng.uniform(40, 200, (5, 5, 1)) + rng.uniform(-20, 20, (5, 5, 3))
        x, y, width, height = cv2.boundingRect(opacity)
        sprite = np.dstack([cv2.resize(patches, (80, 80)), opacity]).astype(np.float32)
        sprites.append(sprite[y : y + height, x : x + width])
    return sprites


def resize_sprite(sprite: Sprite, size: int) -> Sprite:
    """Return the sprite with its longest side at `size` pixels."""
    scale = size / max(sprite.shape[:2])
    shape = max(1, round(sprite.shape[1] * scale)), max(1, round(sprite.shape[0] * scale))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    resized = np.asarray(cv2.resize(_premultiplied(sprite), shape, interpolation=method), np.float32)
    resized[..., :3] /= np.maximum(resized[..., 3:], 1e-6)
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


def paste(picture: Pixels, sprite: Sprite, centre_x: float, centre_y: float) -> Box:
    """Blend the sprite into a BGR picture, in place, at a fraction of a pixel. It may overhang the edges."""
    height, width = sprite.shape[:2]
    box = Box(centre_x - width / 2, centre_y - height / 2, width, height)
    left, top = max(0, int(box.x)), max(0, int(box.y))
    region = picture[top : max(0, int(box.y) + height + 1), left : max(0, int(box.x) + width + 1)]
    if region.size:
        shift = np.array([[1, 0, box.x - left], [0, 1, box.y - top]])
        layer = cv2.warpAffine(_premultiplied(sprite), shift, (region.shape[1], region.shape[0]))
        region[:] = np.rint(layer[..., :3] + (1 - layer[..., 3:]) * region).clip(0, 255)
    return box


def add_noise(picture: Pixels, sigma: float, rng: np.random.Generator) -> Pixels:
    """Return a copy with Gaussian noise that is independent for each pixel and colour."""
    if not sigma:
        return picture.copy()
    noise = rng.standard_normal(picture.shape, np.float32)
    return np.asarray(cv2.addWeighted(picture, 1, noise, sigma, 0, dtype=cv2.CV_8U), np.uint8)


def _premultiplied(sprite: Sprite) -> Sprite:
    """Weight colour by opacity, so that resampling does not drag in the colour of transparent pixels."""
    return np.dstack([sprite[..., :3] * sprite[..., 3:], sprite[..., 3]])
