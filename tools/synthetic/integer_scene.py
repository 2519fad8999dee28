"""The built-in scene. It is made with integers alone, so that every machine gets the same bytes and the same digest."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Frame

WIDTH, HEIGHT, FPS, FRAMES = 333, 251, 10.0, 90


def _hashed(shape: tuple[int, ...], seed: int) -> NDArray[np.int64]:
    """Values from 0 to 255. NumPy promises an unchanging stream for a bit generator, but not for its distributions."""
    return (np.random.PCG64(seed).random_raw(shape) >> np.uint64(56)).astype(np.int64)


def frames(count: int = FRAMES, width: int = WIDTH, height: int = HEIGHT) -> Iterator[Frame]:
    """Coloured texture under noise, with a faint dot, a large red box, a shake and a step in exposure."""
    layers = [
        _hashed((height // side + 2, width // side + 2, 3), side).repeat(side, 0).repeat(side, 1)
        for side in (7, 13, 40)
    ]
    ground = 30 + np.sum([layer[: height + 4, : width + 4] for layer in layers], axis=0) // 5
    for index in range(count):
        beat = index % FRAMES
        picture = ground.copy()
        x, y = 2 + beat * (width - 8) // FRAMES, height // 3
        picture[y : y + 8, x : x + 4] -= 40
        if beat > 65:
            picture[height // 2 : height // 2 + 40, x // 2 : x // 2 + 30] = 20, 30, 250
        dx, dy = (1 + beat % 3, 1 + beat // 2 % 3) if 70 <= beat < 80 else (2, 2)
        picture = picture[dy : dy + height, dx : dx + width] * (5 if beat >= 82 else 4) // 4
        noise = _hashed(picture.shape, 1000 + index) // 28 - 4
        yield Frame(np.clip(picture + noise, 0, 255).astype(np.uint8), index / FPS)
