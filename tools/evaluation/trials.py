"""The clips of the camouflage experiment: one target crossing one window of a background, under noise."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame, Pixels
from farwatch.tools.evaluation.chips import ChipGrid
from farwatch.tools.evaluation.clips import LEARNING_FRAMES, Clip
from farwatch.tools.evaluation.truth import TruthBox
from farwatch.tools.synthetic.ground import add_noise, shimmering_ground
from farwatch.tools.synthetic.sprites import Sprite, camouflage, paste, resize_sprite

WINDOW = (256, 270)  # the paper's chip
FRAMES = 200
LEAST_FRAMES = 90
SPEEDS = (2.0, 4.0)  # pixels a frame

_GENERATED_SIZE = WINDOW[0], 192


@dataclass(frozen=True, eq=False)
class Background:
    """Event-free BGR frames of one window. At most 41 MB, whatever the footage."""

    pictures: Sequence[Pixels]
    fps: float
    grid: ChipGrid


def cut_background(clip: Clip, fps: float, frames: int, rng: np.random.Generator) -> Background:
    """Take a random window of a clip, and every n-th frame so as to come nearest to `fps`."""
    step = max(1, round(clip.fps / fps))
    width, height = min(WINDOW[0], clip.grid.width), min(WINDOW[1], clip.grid.height)
    left, top = rng.integers(clip.grid.width - width + 1), rng.integers(clip.grid.height - height + 1)
    pictures = [
        frame.bgr(slice(top, top + height), slice(left, left + width))
        for _, frame in itertools.islice(clip.frames(), 0, (frames - 1) * step + 1, step)
    ]
    if len(pictures) < LEAST_FRAMES:
        raise InputError(
            f"{clip.footage} gives {len(pictures)} frames at {clip.fps / step:g} frames/s, "
            f"but a background needs {LEAST_FRAMES}: use longer footage or a higher --fps"
        )
    return Background(pictures, clip.fps / step, ChipGrid(width, height, clip.grid.chip))


def generate_background(fps: float, frames: int, chip: tuple[int, int], rng: np.random.Generator) -> Background:
    return Background(list(shimmering_ground(frames, _GENERATED_SIZE, rng)), fps, ChipGrid(*_GENERATED_SIZE, chip))


def trial_frames(
    background: Background, sprite: Sprite, size: int, noise: float, seed: Sequence[int], offset: float = 0
) -> Iterator[tuple[Frame, list[TruthBox]]]:
    """Yield each frame with its truth. One seed gives the same path at every size and level of noise.

    After the learning frames and a stretch with nothing in it, the target comes in at one side on a straight line.
    It is `offset` grey levels lighter or darker than the ground along its path.
    """
    rng = np.random.default_rng(seed)
    width, height, count = background.grid.width, background.grid.height, len(background.pictures)
    start, end = np.column_stack([rng.permutation([0, width]), rng.uniform(0.2, 0.8, 2) * height])
    step = (end - start) * rng.uniform(*SPEEDS) / np.hypot(*(end - start))
    sprite = resize_sprite(sprite, size)
    arrival = LEARNING_FRAMES + min(20, (count - LEARNING_FRAMES) // 3)
    centres = start + np.outer(np.arange(count) - arrival - sprite.shape[1] / 2 / abs(step[0]), step)
    ground = _along_path(background.pictures[arrival], centres, size)
    signed = offset * rng.choice([-1, 1])
    sprite = camouflage(sprite, ground, offset=signed if 0 <= ground.mean() + signed <= 255 else -signed)
    for index, (clean, (x, y)) in enumerate(zip(background.pictures, centres, strict=True)):
        picture = clean.copy()
        paste(picture, sprite, complex(x, y))
        box = TruthBox(x - sprite.shape[1] / 2, y - sprite.shape[0] / 2, sprite.shape[1], sprite.shape[0])
        in_view = -box.width < box.x < width and -box.height < box.y < height
        yield Frame(add_noise(picture, noise, rng), index / background.fps), [box] if in_view else []


def _along_path(picture: Pixels, centres: np.ndarray, size: int) -> Pixels:
    swept = np.zeros(picture.shape[:2], np.uint8)
    first, last = (tuple(np.rint(centre).astype(int).tolist()) for centre in centres[[0, -1]])
    cv2.line(swept, first, last, (1,), size)
    return picture[swept > 0]
