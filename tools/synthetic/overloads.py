"""The most that a view can ask of the event stage, laid over luma frames."""

import dataclasses
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from farwatch.edge.config.detector import DEFAULT_CHIP
from farwatch.edge.frame import Frame
from farwatch.tools.synthetic.crossing import Crossing
from farwatch.tools.synthetic.outlines import walker


def crowded(frames: Iterable[Frame], most: int | None = None) -> Iterator[Frame]:
    """A walker in each chip, or in the first `most` of them. All set off together."""
    targets: list[Crossing] = []
    for frame in frames:
        targets = targets or [
            Crossing(16, 100, complex(x, y), complex(x + 150, y), frame.time, frame.time + 10, walker)
            for x in range(20, frame.width - 170, DEFAULT_CHIP[0])
            for y in range(100, frame.height - 20, DEFAULT_CHIP[1])
        ]
        for target in targets[:most]:
            target.paint(frame.pixels, frame.time)
        yield frame


def flashing(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Black and white blocks, new in each frame."""
    random = np.random.default_rng(0)
    for frame in frames:
        blocks = 255 * random.integers(0, 2, (frame.height // 16, frame.width // 16), np.uint8)
        pixels = cv2.resize(blocks, (frame.width, frame.height), interpolation=cv2.INTER_NEAREST)
        yield dataclasses.replace(frame, pixels=np.asarray(pixels, np.uint8))
