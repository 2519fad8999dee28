"""A walker who passes a magenta garden, which no picture may show."""

import base64
import io
import json

import av
import cv2
import numpy as np

from farwatch.tools.synthetic.walk import walk

WIDTH, HEIGHT = 400, 300
_SPARE = 110  # of the scene, on each side of the view
_LEFT, _TOP, _RIGHT, _BOTTOM = 90, 175, 230, 260
POLYGON = [[x / WIDTH, y / HEIGHT] for x, y in ((_LEFT, _TOP), (_RIGHT, _TOP), (_RIGHT, _BOTTOM), (_LEFT, _BOTTOM))]
ZONES = {"garden": {"polygon": POLYGON, "privacy": True}}
MAGENTA = (255, 0, 255)


def passing(frames=70, visible=range(35, 65), aim=lambda index: (0, 0), seed=0):
    """BGR pictures at 10 frames/s. `aim` gives how far the camera has moved right and down, by up to 110 pixels."""
    for index, grey in enumerate(walk(frames, visible, (WIDTH + 2 * _SPARE, HEIGHT + 2 * _SPARE), seed)):
        scene = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        scene[_SPARE + _TOP : _SPARE + _BOTTOM, _SPARE + _LEFT : _SPARE + _RIGHT] = MAGENTA
        left, top = np.add(aim(index), _SPARE)
        yield np.ascontiguousarray(scene[top : top + HEIGHT, left : left + WIDTH])


def pictures_in(content):
    """Of a JPEG, a video, or a reply with a live picture."""
    if content.startswith(b"{"):
        content = base64.b64decode(json.loads(content)["jpeg"])
    with av.open(io.BytesIO(content)) as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


def magenta(*pictures):
    """How many pixels of these arrays or files are even a little magenta. The ground is grey, and marks are amber."""
    decoded = (
        one for picture in pictures for one in (pictures_in(picture) if isinstance(picture, bytes) else [picture])
    )
    return sum(int(np.sum(one[..., [0, 2]].min(axis=2).astype(int) - one[..., 1] > 50)) for one in decoded)
