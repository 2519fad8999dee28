"""Small videos for tests."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, pictures, fps=10, codec="ffv1", layout="gray", options=None, container_options=None):
    """Encode grey or BGR arrays and return the path. The default, in a .mkv or .avi file, is lossless."""
    with av.open(str(path), "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=Fraction(fps).limit_denominator(1001), options=options or {})
        stream.codec_context.pix_fmt = layout
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray" if picture.ndim == 2 else "bgr24")))
        container.mux(stream.encode())
    return path


def crossing(frames=110, visible=range(70, 90), size=(320, 240), seed=0):
    """Yield grey pictures of a still, noisy scene that a bright block crosses during the `visible` frames."""
    width, height = size
    random = np.random.default_rng(seed)
    scene = np.kron(random.integers(60, 100, (height // 8, width // 8)), np.ones((8, 8), int))
    for index in range(frames):
        picture = (scene + random.integers(-1, 2, scene.shape)).astype(np.uint8)
        if index in visible:
            left = width // 3 + 4 * (index - visible[0])
            picture[height // 2 - 12 : height // 2 + 12, left : left + 14] = 250
        yield picture
