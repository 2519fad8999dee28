"""Frame memory that is used again, since mapping 24 MB afresh for each frame costs more than copying into it."""

import weakref

import numpy as np

from farwatch.edge.frame import Pixels


class BufferPool:
    """Lends flat arrays of one size. One comes back by itself when the last view of it is gone."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._free: list[bytearray] = []

    def take(self) -> Pixels:
        memory = self._free.pop() if self._free else bytearray(self._size)
        array = np.frombuffer(memory, np.uint8)
        weakref.finalize(array, self._free.append, memory)
        return array


def split_i420(
    data: Pixels, width: int, height: int, luma_stride: int, chroma_stride: int
) -> tuple[Pixels, tuple[Pixels, Pixels]]:
    """Views of the Y plane, and of U and V, without their row padding. The width and height are even."""
    luma_end = height * luma_stride
    u, v = data[luma_end : luma_end + height * chroma_stride].reshape(2, height // 2, chroma_stride)[..., : width // 2]
    return data[:luma_end].reshape(height, luma_stride)[:, :width], (u, v)
