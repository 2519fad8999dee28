"""A thing is looked at in a picture that is zoomed out until it is small: 1, 4, 16 or more times."""

from farwatch.kernels.detections import LARGEST_PX

ZOOM_STEP = 4
_LARGEST_SHARE = 0.5  # of the frame's longer side, which the last zoom must speak for
_LEAST_SIDE_PX = 4


def zooms_for(width: int, height: int) -> list[int]:
    zooms = [1]
    while LARGEST_PX * zooms[-1] < _LARGEST_SHARE * max(width, height):
        if min(width, height) < _LEAST_SIDE_PX * ZOOM_STEP * zooms[-1]:
            break
        zooms.append(ZOOM_STEP * zooms[-1])
    return zooms
