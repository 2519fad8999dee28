"""Makes a camera's snapshot fit to be read on a phone at night."""

from datetime import datetime, tzinfo

import cv2
import numpy as np

from farwatch.edge.evidence.pictures import redraw_time, to_jpeg
from farwatch.edge.frame import Box, Pixels
from farwatch.tools.hub.history import Snapshot
from farwatch.tools.hub.masking import decoded

_OUTLINE_PX = 4
_BRIGHT_PERCENTILE = 97  # above it lie a lamp, and the white of the scale bar
_DARK_BELOW, _BRIGHTENED_TO, _MOST_GAIN = 80, 180, 8.0


def retouched(snapshot: Snapshot, zone: tzinfo | None) -> bytes:
    """With a dark inset brightened, and the time in this zone. One that needs neither, or is odd, is unchanged."""
    jpeg, (inset, camera_time) = snapshot
    picture = decoded(jpeg) if inset else None
    if inset is None or picture is None:
        return jpeg
    place = Box(*inset)
    shown = picture[place.y : place.y + place.height, place.x : place.x + place.width]
    if shown.shape[:2] != (place.height, place.width) or min(place.height, place.width) <= 2 * _OUTLINE_PX:
        return jpeg
    is_changed = _brighten(shown[_OUTLINE_PX:-_OUTLINE_PX, _OUTLINE_PX:-_OUTLINE_PX])
    local = datetime.fromtimestamp(camera_time).astimezone(zone) if camera_time else None
    if local and local.utcoffset():
        redraw_time(picture, place, local)
        is_changed = True
    return to_jpeg(picture, 90) if is_changed else jpeg


def _brighten(pixels: Pixels) -> bool:
    """In place. Return whether they were dark."""
    bright = float(np.percentile(pixels.max(axis=2), _BRIGHT_PERCENTILE))
    if bright >= _DARK_BELOW:
        return False
    pixels[:] = cv2.convertScaleAbs(pixels, alpha=min(_BRIGHTENED_TO / max(bright, 1), _MOST_GAIN))
    return True
