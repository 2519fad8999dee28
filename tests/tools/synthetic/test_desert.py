import cv2
import numpy as np

from farwatch.tools.synthetic.desert import Desert


def test_a_scene_depends_only_on_its_seed_and_its_walker_is_where_it_says():
    first, again, empty = (Desert(320, 240, walker_frames=frames) for frames in (range(9), range(9), range(0)))
    again.frame(7)
    np.testing.assert_array_equal(first.frame(5).pixels, again.frame(5).pixels)
    drawn = cv2.boundingRect(cv2.absdiff(first.frame(5).pixels, empty.frame(5).pixels))
    np.testing.assert_allclose(drawn, first.walker(5), atol=4)
