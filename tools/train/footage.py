"""Footage from which training clips are cut: real clips, decoded once to disk, and generated ground."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from farwatch.edge.frame import Pixels
from farwatch.tools.evaluation.clips import Clip
from farwatch.tools.synthetic.desert import Desert
from farwatch.tools.synthetic.ground import add_noise, log_uniform, smooth_field, texture
from farwatch.tools.train.real_targets import RealTarget, real_targets

SHRINKAGE = 3
_MOST_PIXELS, _MOST_FPS, _MOST_LABELLED_FPS = 1 << 30, 15, 10
_GENERATED_SIZE = 640, 400


@dataclass(frozen=True, eq=False)
class Footage:
    name: str
    pictures: Pixels
    """Of luma, along the first axis."""
    fps: float
    targets: Sequence[Sequence[RealTarget]] = ()
    """The real targets in each picture, unless the clip is empty."""
    lists_all_targets: bool = True
    small_pictures: Pixels | None = None
    """The same, `SHRINKAGE` times smaller, for a wide view that costs little."""
    is_generated: bool = False

    @cached_property
    def appearances(self) -> list[tuple[int, RealTarget]]:
        """Each real target that shows, with the index of its picture."""
        return [(index, target) for index, targets in enumerate(self.targets) for target in targets if target.outline]


@dataclass(frozen=True, eq=False)
class StoredFootage:
    """Small enough to hand to another process, which then shares the pictures through the page cache."""

    name: str
    path: Path
    shape: tuple[int, int]
    fps: float
    targets: Sequence[Sequence[RealTarget]]
    lists_all_targets: bool

    def open(self) -> Footage:
        pictures, small = (_mapped(*file) for file in _files(self.path, self.shape))
        return Footage(self.name, pictures, self.fps, self.targets, self.lists_all_targets, small)


def store_footage(clip: Clip, path: Path) -> StoredFootage:
    """As much as fits in a gigabyte. Of a clip with targets, only the frames whose labels can be trusted."""
    shape, first = (clip.grid.height, clip.grid.width), clip.first_scored_frame if clip.boxes else 1
    stride = math.ceil(clip.fps / (_MOST_FPS if clip.is_empty else _MOST_LABELLED_FPS) - 0.01)
    frames = itertools.islice(clip.frames(), first - 1, first - 1 + stride * (_MOST_PIXELS // math.prod(shape)), stride)
    (whole_path, _), (small_path, small_shape) = _files(path, shape)
    numbers = []
    with whole_path.open("wb") as whole, small_path.open("wb") as small:
        for number, frame in frames:
            grey = np.ascontiguousarray(frame.grey())
            part = grey[: SHRINKAGE * small_shape[0], : SHRINKAGE * small_shape[1]]
            whole.write(grey.data)
            small.write(cv2.resize(part, small_shape[::-1], interpolation=cv2.INTER_AREA).data)
            numbers.append(number)
    boxes = [] if clip.is_empty else [clip.boxes.get(number, []) for number in numbers]
    targets = real_targets(_mapped(whole_path, shape), boxes) if boxes else []
    return StoredFootage(clip.name, path, shape, clip.fps / stride, targets, clip.lists_all_targets)


def _files(path: Path, shape: tuple[int, int]) -> list[tuple[Path, tuple[int, int]]]:
    small = shape[0] // SHRINKAGE, shape[1] // SHRINKAGE
    return [(path.with_suffix(".whole"), shape), (path.with_suffix(".small"), small)]


def _mapped(path: Path, shape: tuple[int, int]) -> Pixels:
    return np.asarray(np.memmap(path, np.uint8, "r")).reshape(-1, *shape)


def generated_footage(random: np.random.Generator) -> Footage:
    """A desert, still ground of any roughness, a blank field or a night sky."""
    kinds = {"desert": 0.13, "ground": 0.32, "grit": 0.2, "blank": 0.17, "sky": 0.18}
    shape, kind = _GENERATED_SIZE[::-1], random.choice([*kinds], p=[*kinds.values()])
    if kind == "desert":
        desert = Desert(*_GENERATED_SIZE, seed=int(random.integers(1 << 30)), walker_frames=range(0))
        return Footage(kind, np.array([frame.pixels for frame in desert.frames(80)]), desert.fps, is_generated=True)
    if kind == "ground":
        ground = random.uniform(50, 190) + log_uniform(random, 0.5, 14) * texture(shape, random)
    elif kind == "grit":
        grit = smooth_field(shape, random.uniform(1, 8), random)
        ground = random.uniform(80, 170) + log_uniform(random, 3, 45) * grit
    elif kind == "blank":
        hills = smooth_field(shape, log_uniform(random, 30, 300), random)
        ground = random.uniform(30, 190) + log_uniform(random, 1, 15) * hills
    else:
        stars = (random.random(shape) < 4e-4 * random.integers(2)) * random.uniform(50, 700, shape)
        ground = log_uniform(random, 12, 200) + cv2.GaussianBlur(stars, (0, 0), 0.8).astype(np.float32)
    return Footage(kind, add_noise(ground, 0, random)[None], 5, is_generated=True)
