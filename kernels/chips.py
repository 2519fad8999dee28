"""From cells to chips."""

import numpy as np

from farwatch.kernels.jit import kernel
from farwatch.kernels.planes import Plane
from farwatch.kernels.vectors import side_by_side


@kernel
def chip_maxima(cells: Plane, cell_px: int, chip_width: int, chip_height: int, chips: Plane) -> None:
    """The largest of the cells (none negative) that overlap each chip. Values are only compared, so any Q will do."""
    columns = np.empty(cells.shape[1], cells.dtype)
    for row in range(chips.shape[0]):
        for x in range(columns.size):
            columns[x] = 0
        for y in range(row * chip_height // cell_px, min(-(-(row + 1) * chip_height // cell_px), cells.shape[0])):
            values = side_by_side(cells[y])
            for x in range(columns.size):
                columns[x] = max(columns[x], values[x])
        for column in range(chips.shape[1]):
            left, right = column * chip_width // cell_px, -(-(column + 1) * chip_width // cell_px)
            highest = columns[left]
            for x in range(left, min(right, columns.size)):
                highest = max(highest, columns[x])
            chips[row, column] = highest
