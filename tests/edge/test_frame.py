import numpy as np
import pytest

from farwatch.edge.frame import Frame
from farwatch.tools.reference.picture import from_yuv


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize("matrix", ["bt601", "bt709"])
def test_pictures_agree_with_the_float_reference(limited, matrix):
    y, u, v = np.random.default_rng(0).integers(0, 256, (3, 65, 67), np.uint8)
    chroma = u[:33, :34], v[:33, :34]
    exact = from_yuv(y.astype(float), np.array(chroma, float), limited_range=limited, matrix=matrix)
    colour, grey = Frame(y, 0, chroma, limited, matrix), Frame(y, 0, None, limited)
    np.testing.assert_allclose(colour.bgr(), exact.bgr, rtol=0, atol=1)
    np.testing.assert_array_equal(colour.grey(), exact.luma)
    np.testing.assert_array_equal(grey.bgr(), np.dstack([exact.luma] * 3))
    for region in (np.s_[3:60:3, 5:66:2], np.s_[1:2, 7:8], np.s_[:, 9:10]):
        for frame in (colour, grey):
            np.testing.assert_array_equal(frame.bgr(*region), frame.bgr()[region])
