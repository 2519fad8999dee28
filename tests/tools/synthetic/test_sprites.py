import cv2
import numpy as np
import pytest

from farwatch.tools.synthetic.sprites import (
    camouflage,
    generated_sprites,
    paste,
    resize_sprite,
)

WHITE = np.tile(np.float32([255, 255, 255, 1]), (6, 4, 1))


def test_a_pasted_sprite_lies_where_it_is_put():
    picture = np.zeros((40, 40, 3), np.uint8)
    paste(picture, WHITE, 20.25 + 10.5j)
    moments = cv2.moments(picture[..., 0])
    assert moments["m00"] == pytest.approx(24 * 255, rel=0.01)
    assert np.divide([moments["m10"], moments["m01"]], moments["m00"]) + 0.5 == pytest.approx([20.25, 10.5], abs=0.01)


@pytest.mark.parametrize(("x", "y", "pixels"), [(0, 0, 6), (40, 20, 12), (-9, 20, 0), (20, 99, 0), (-1.5, 20, 3)])
def test_a_sprite_may_overhang(x, y, pixels):
    picture = np.zeros((40, 40, 3), np.uint8)
    paste(picture, WHITE, complex(x, y))
    assert picture.sum() / 3 / 255 == pytest.approx(pixels, abs=0.05)


@pytest.mark.parametrize("size", [10, 40, 80])
def test_camouflage_takes_on_colour_and_contrast(size):
    ground = np.uint8([[60, 110, 90], [80, 130, 110]])
    for sprite in generated_sprites():
        hidden = camouflage(resize_sprite(sprite, size), ground).reshape(-1, 4)
        assert max(resize_sprite(sprite, size).shape[:2]) == size
        assert np.average(hidden[:, :3], 0, hidden[:, 3]) == pytest.approx([70, 120, 100], abs=0.01)
        assert np.cov(hidden[:, :3] @ [0.114, 0.587, 0.299], aweights=hidden[:, 3], bias=True) == pytest.approx(
            100, 0.01
        )
