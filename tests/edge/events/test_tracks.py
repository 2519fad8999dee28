import numpy as np
import pytest

from farwatch.edge.events.backdrop import Comparison
from farwatch.edge.events.sightings import MAX_SIGHTINGS, PeakFinder, Sighting
from farwatch.edge.events.tracks import Tracker
from farwatch.edge.frame import Box, Frame
from support.cells import PaintedCells


@pytest.mark.parametrize("cell_px", [4, 16, 32, 64])
def test_a_patch_in_a_cell_that_overhangs_the_corner_is_placed_in_the_frame(cell_px):
    side = 16 * cell_px + 1
    view, pixels = PaintedCells(size=(side, side)), np.zeros((side, side), np.uint8)
    view.cell_px, view.cells = cell_px, np.zeros((17, 17))
    view.cells[-1, -1] = 9
    [sighting] = PeakFinder(view, 3, np.zeros((17, 17), np.uint8), {0: 1}).survey(9, 1).sightings
    assert sighting.position == sighting.peak == complex(side, side)
    assert Comparison(Frame(pixels, 0), [pixels[1::2, 1::2]]).sharpness(sighting.peak) == 0


def test_tracks_that_are_crowded_out_end_up_lost():
    tracker, every = Tracker(), set()
    for frame in range(8):
        places = (complex(200 * column, 200 * frame) for column in range(MAX_SIGHTINGS))
        every.update(tracker.update([Sighting(place, Box(0, 0, 4, 4), 9, 3, place) for place in places], frame / 30))
    dropped = every - {*tracker.tracks}
    assert len(dropped) == 6 * MAX_SIGHTINGS
    assert all(track.is_lost(2) for track in dropped)
