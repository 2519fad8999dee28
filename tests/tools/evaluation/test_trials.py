import numpy as np

from farwatch.tools.evaluation.trials import generate_background, trial_frames
from farwatch.tools.synthetic.sprites import (
    generated_sprites,
)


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
