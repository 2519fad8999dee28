"""Heat maps over a view."""

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Pixels


def heat_over(view: Pixels, heat: NDArray[np.floating], cell_px: float) -> Pixels:
    """Return a copy of `view` that glows where `heat`, from 0 to 1, is high. A cell is `cell_px` of its pixels."""
    # Each cell spreads to a few pixels first, so that shrinking the map loses none.
    spread = 2 * round(1.5 / cell_px) + 1
    cells = cv2.dilate(heat.clip(0, 1).astype(np.float32), np.ones((spread, spread), np.uint8))
    to_view = np.array([[cell_px, 0, (cell_px - 1) / 2], [0, cell_px, (cell_px - 1) / 2]])
    glow = cv2.warpAffine(cells, to_view, (view.shape[1], view.shape[0]), borderMode=cv2.BORDER_REPLICATE)
    colours = cv2.applyColorMap((70 + 185 * glow).astype(np.uint8), cv2.COLORMAP_INFERNO)
    opacity = np.minimum(2.5 * glow, 0.9)[..., None]
    return np.asarray(view * (1 - opacity) + colours * opacity, np.uint8)
