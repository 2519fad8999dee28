"""Small videos for tests."""

from fractions import Fraction

import av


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
