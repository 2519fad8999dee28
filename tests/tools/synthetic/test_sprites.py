import cv2
import numpy as np
import pytest

from farwatch.edge.errors import InputError
from farwatch.tools.evaluation.pictures import load_sprites
from farwatch.tools.evaluation.trials import generate_background, trial_frames
from farwatch.tools.synthetic.ground import add_noise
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


def test_noise_has_its_deviation_and_clips():
    rng = np.random.default_rng(0)
    noisy = add_noise(np.full((200, 200, 3), 128, np.uint8), 10, rng)
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 10), abs=0.1)
    assert add_noise(np.zeros((99, 99), np.uint8), 5, rng).max() < 30


def test_sprites_are_cropped_and_need_an_outline(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.pad(np.full((6, 4, 4), 65535, np.uint16), ((3, 3), (2, 2), (0, 0))))
    (tmp_path / "._a.png").write_text("left by macOS")
    np.testing.assert_allclose(load_sprites(tmp_path), [WHITE])
    cv2.imwrite(str(tmp_path / "b.png"), np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(InputError, match=r"b\.png: a sprite needs an alpha"):
        load_sprites(tmp_path)


def test_a_trial_changes_only_what_its_boxes_cover():
    scene = generate_background(10, 100, (64, 64), np.random.default_rng(0))
    changed = []
    for clean, (frame, boxes) in zip(
        scene.pictures, trial_frames(scene, generated_sprites()[1], 40, 0, [0]), strict=True
    ):
        rows, columns = np.nonzero((frame.pixels != clean).any(axis=2))
        changed.append(bool(rows.size))
        if rows.size:
            [box] = boxes
            assert box.x - 1 < columns.min() <= columns.max() < box.x + box.width
            assert box.y - 1 < rows.min() <= rows.max() < box.y + box.height
    assert not any(changed[:73])
    assert all(changed[76:])
