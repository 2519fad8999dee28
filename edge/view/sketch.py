"""A frame reduced to where things are, whatever the light."""

from dataclasses import replace
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.view.filters import band_pass, correlation

RELIEF_PX = 480
FLAT = 128
CAPTION_SHARE = 0.08
"""Of the height, at the top and the bottom. A burned-in clock there stays put when the scene does not."""

_LAYOUT_SHRINK = 6

Motion = Literal["none", "moved", "unlike", "unknown"]


class Sketch(NamedTuple):
    relief: Pixels
    """Edges, `RELIEF_PX` long, as departures from `FLAT`. Shade and sunlight give them about the same depth."""
    layout: NDArray[np.float32]
    """Only the broad shapes, which outlast a downpour or a change to infrared."""

    @classmethod
    def of(cls, frame: Frame, rotation: int = 0) -> "Sketch":
        """`rotation` is undone, so that it does not matter how the picture was turned after the sensor."""
        longer = max(frame.width, frame.height)
        step = max(1, longer // (2 * RELIEF_PX))
        sample = replace(frame, pixels=np.ascontiguousarray(frame.pixels[::step, ::step]), chroma=None).grey()
        method = cv2.INTER_AREA if longer > RELIEF_PX else cv2.INTER_LINEAR
        small = cv2.resize(sample, relief_size(frame), interpolation=method)
        small = np.rot90(small, rotation // 90).astype(np.float32, order="C")
        edges = band_pass(small, 1, 2.5)
        relief = cv2.divide(edges, cv2.blur(np.abs(edges), (21, 21)) + 1, scale=50) + FLAT
        return cls(relief.clip(0, 255).astype(np.uint8), _layout(small))

    def motion_since(self, earlier: "Sketch") -> Motion:
        """What the broad shapes say, to within about 2% of the width."""
        if self.layout.shape != earlier.layout.shape:
            return "moved"
        # Without their rows' means, since a horizon looks the same after a pan.
        now, before = (one.layout - one.layout.mean(axis=1, keepdims=True) for one in (self, earlier))
        if np.mean(np.minimum(np.abs(before), np.abs(earlier.layout)) > 0.5) < 0.2:  # a lone walker is no view
            return "unknown"
        if (likeness := correlation(now, before)) > 0.7:
            return "none"
        (across, down), _ = cv2.phaseCorrelate(now.copy(), before.copy())
        if correlation(np.roll(now, (round(down), round(across)), (0, 1)), before) > likeness + 0.3:
            return "moved"
        return "unknown" if likeness > 0.4 else "unlike"


def relief_size(frame: Frame, rotation: int = 0) -> tuple[int, int]:
    """Width and height."""
    scale = RELIEF_PX / max(frame.width, frame.height)
    width, height = max(1, round(scale * frame.width)), max(1, round(scale * frame.height))
    return (height, width) if rotation % 180 else (width, height)


def _layout(small: NDArray[np.float32]) -> NDArray[np.float32]:
    caption = round(CAPTION_SHARE * len(small))
    middle = small[caption : len(small) - caption]
    size = [max(2, side // _LAYOUT_SHRINK) for side in middle.shape[::-1]]
    return band_pass(cv2.resize(middle, size, interpolation=cv2.INTER_AREA), 0.8, 3)
