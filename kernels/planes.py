"""The formats of image planes.

A plane of grey levels (at most 255 in size) takes its Q format from its type, so that each type is used to the full.
Kernels take `PaddedRows`, C-contiguous planes or, where they say so, planes with the margins of `vectors.new_plane`.
They fill rows `start` to `stop` of their output, so that threads can share it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.integer[Any]]
U8 = NDArray[np.uint8]
I16 = NDArray[np.int16]
U16 = NDArray[np.uint16]
I32 = NDArray[np.int32]
U32 = NDArray[np.uint32]

FRACTION_BITS = {np.dtype(np.uint8): 0, np.dtype(np.int16): 7, np.dtype(np.uint16): 8, np.dtype(np.int32): 15}


def level_shape(shape: tuple[int, ...], level: int) -> tuple[int, int]:
    """Rows and columns after halving `level` times. Odd sides round up, so the last pixels are still covered."""
    return -(-shape[0] >> level), -(-shape[1] >> level)
