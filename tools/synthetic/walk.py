"""The plainest scene that should raise an alert: one small walker on still, textured ground."""

from collections.abc import Iterator, Sequence

import numpy as np

from farwatch.edge.frame import Pixels
from farwatch.tools.synthetic.crossing import Crossing
from farwatch.tools.synthetic.ground import add_noise, texture
from farwatch.tools.synthetic.outlines import walker

FPS = 10

_HEIGHT_PX, _CONTRAST, _SPEED_PX_S = 22, 80, 30
_VISIBLE, _SIZE = range(70, 90), (320, 240)


def walk(
    frames: int = 110,
    visible: Sequence[int] = _VISIBLE,
    size: tuple[int, int] = _SIZE,
    seed: int = 0,
    fps: float = FPS,
) -> Iterator[Pixels]:
    """Yield grey pictures. The walker is in those whose index is `visible`, which may be none."""
    random, target = np.random.default_rng(seed), walker_in(visible, size, fps) if visible else None
    ground = 140 + 5 * texture(size[::-1], random)
    for index in range(frames):
        picture = add_noise(ground, 1, random)
        if target:
            target.paint(picture, index / fps)
        yield picture


def walker_in(visible: Sequence[int] = _VISIBLE, size: tuple[int, int] = _SIZE, fps: float = FPS) -> Crossing:
    """The walker of `walk`, who sets out to the right from a quarter of the way across."""
    start, start_s, stop_s = complex(size[0] / 4, size[1] / 2), visible[0] / fps, visible[-1] / fps
    return Crossing(_HEIGHT_PX, _CONTRAST, start, start + _SPEED_PX_S * (stop_s - start_s), start_s, stop_s, walker)
