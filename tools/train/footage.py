"""Footage held in memory, from which takes are cut: real clips, and generated ground."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from farwatch.edge.frame import Pixels
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.evaluation.truth import Box
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.synthetic.ground import add_noise, log_uniform, smooth_field, texture

_MOST_PIXELS = 1 << 30
_GENERATED_SIZE = 640, 400


@dataclass(frozen=True, eq=False)
class Footage:
    name: str
    pictures: Sequence[Pixels]
    """Luma."""
    fps: float
    boxes: Sequence[Sequence[Box]] = ()
    """The real targets in each picture, if the clip has any."""
    is_generated: bool = False


def read_footage(clip: Clip, most_frames: int = 1200) -> Footage:
    """As much as fits in a gigabyte. Of a clip with targets, only the frames whose labels can be trusted."""
    room = min(_MOST_PIXELS // (clip.grid.width * clip.grid.height), most_frames)
    first = clip.first_scored_frame if clip.boxes else 1
    pictures = [frame.grey().copy() for _, frame in itertools.islice(clip.frames(), first - 1, first - 1 + room)]
    boxes = [clip.boxes.get(first + index, []) for index in range(len(pictures))] if clip.boxes else []
    return Footage(clip.name, pictures, clip.fps, boxes)


def generated_footage(random: np.random.Generator) -> Footage:
    """A desert, still ground of any roughness, or a night sky."""
    shape, kind = _GENERATED_SIZE[::-1], random.choice(["desert", "ground", "ground", "grit", "sky"])
    if kind == "desert":
        desert = Desert(*_GENERATED_SIZE, seed=int(random.integers(1 << 30)), walker_frames=range(0))
        return Footage(kind, [frame.pixels for frame in desert.frames(100)], desert.fps, is_generated=True)
    if kind == "ground":
        ground = random.uniform(50, 190) + log_uniform(random, 0.5, 14) * texture(shape, random)
    elif kind == "grit":
        ground = random.uniform(80, 170) + log_uniform(random, 3, 45) * smooth_field(
            shape, random.uniform(1, 8), random
        )
    else:
        stars = (random.random(shape) < 4e-4 * random.integers(2)) * random.uniform(50, 700, shape)
        ground = log_uniform(random, 12, 200) + cv2.GaussianBlur(stars, (0, 0), 0.8).astype(np.float32)
    return Footage(kind, [add_noise(ground, 0, random)], 5, is_generated=True)
