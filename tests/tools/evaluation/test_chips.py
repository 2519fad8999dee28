import numpy as np
import pytest

from farwatch.tools.evaluation.chips import ChipGrid, Rule
from farwatch.tools.evaluation.truth import TruthBox

GRID = ChipGrid(150, 100, (64, 64))


@pytest.mark.parametrize(
    ("box", "centre", "paper"),
    [
        (TruthBox(20, 20, 10, 10), [1, 0, 0], [1, 0, 0]),
        (TruthBox(46, 20, 10, 10), [1, 0, 0], [1, 0, 0]),  # 8 clear pixels before the next chip
        (TruthBox(47, 20, 10, 10), [1, -1, 0], [1, 0, 0]),
        (TruthBox(49, 20, 20, 10), [1, -1, 0], [1, 1, 0]),  # a quarter of its width in the next chip
        (TruthBox(48.9, 20, 20, 10), [1, -1, 0], [1, 0, 0]),
        (TruthBox(54, 20, 20, 10), [-1, 1, 0], [1, 1, 0]),  # the centre is on the seam
        (TruthBox(140, 20, 30, 10), [0, 0, -1], [0, 0, 1]),  # the centre is out of view
        (TruthBox(20, 20, 10, 10, scored=False), [-1, 0, 0], [-1, 0, 0]),
    ],
)
def test_rules(box, centre, paper):
    assert GRID.label([box], Rule.CENTRE).tolist() == [centre, [0, 0, 0]]
    assert GRID.label([box], Rule.PAPER).tolist() == [paper, [0, 0, 0]]


def test_the_region_removes_negatives_but_not_positives():
    region = np.ones((100, 150), bool)
    region[0, 0] = region[99, 149] = False
    labels = GRID.label([TruthBox(20, 20, 4, 4)], Rule.CENTRE, GRID.wholly_inside(region))
    assert labels.tolist() == [[1, 0, 0], [0, 0, -1]]


def test_a_cell_counts_for_every_chip_that_it_overlaps():
    cells = np.zeros((7, 10))
    cells[2, 2] = 1  # pixels 32 to 47 each way
    assert ChipGrid(150, 100, (40, 48)).maxima(cells, 16).tolist() == [[1, 1, 0, 0], [0] * 4, [0] * 4]


def test_a_shrunk_map_is_stretched_over_the_frame():
    assert GRID.maxima(np.arange(6).reshape(2, 3)).tolist() == [[4, 5, 5], [4, 5, 5]]
