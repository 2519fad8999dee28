"""Makes a camera's snapshot fit to be read on a phone at night."""

import io
from datetime import datetime, tzinfo

import cv2
import imagesize
import numpy as np

from farwatch.edge.evidence.pictures import redraw_time, to_jpeg
from farwatch.edge.frame import Box, Pixels
from farwatch.tools.hub.history import Snapshot

_LARGEST_SIDE_PX = 2000  # a camera's are 960
_OUTLINE_PX = 4
_BRIGHT_PERCENTILE = 97  # above it lie a lamp, and the white of the scale bar
_DARK_BELOW, _BRIGHTENED_TO, _MOST_GAIN = 80, 180, 8.0


def retouched(snapshot: Snapshot, zone: tzinfo | None) -> bytes:
    """With a dark inset brightened, and the time in this zone. One that needs neither, or is odd, is unchanged."""
    jpeg, (inset, camera_time) = snapshot
    picture = _decoded(jpeg) if inset else None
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


def _decoded(jpeg: bytes) -> Pixels | None:
    if not all(0 < side <= _LARGEST_SIDE_PX for side in imagesize.get(io.BytesIO(jpeg))):
        return None
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    return None if picture is None else np.asarray(picture, np.uint8)


def _brighten(pixels: Pixels) -> bool:
    """In place. Return whether they were dark."""
    bright = float(np.percentile(pixels.max(axis=2), _BRIGHT_PERCENTILE))
    if bright >= _DARK_BELOW:
        return False
    pixels[:] = cv2.convertScaleAbs(pixels, alpha=min(_BRIGHTENED_TO / max(bright, 1), _MOST_GAIN))
    return True
