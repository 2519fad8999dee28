import cv2
import numpy as np
import pytest

from farwatch.edge.errors import InputError
from farwatch.tools.evaluation.pictures import load_sprites

WHITE = np.tile(np.float32([255, 255, 255, 1]), (6, 4, 1))


def test_sprites_are_cropped_and_need_an_outline(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.pad(np.full((6, 4, 4), 65535, np.uint16), ((3, 3), (2, 2), (0, 0))))
    (tmp_path / "._a.png").write_text("left by macOS")
    np.testing.assert_allclose(load_sprites(tmp_path), [WHITE])
    cv2.imwrite(str(tmp_path / "b.png"), np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(InputError, match=r"b\.png: a sprite needs an alpha"):
        load_sprites(tmp_path)
