"""Small labelled clips for tests."""

import json

import numpy as np

from support.video import write_video

WIDTH, HEIGHT, FRAMES = 128, 96, 60
VISIBLE = range(42, 58)


def target_box(number):
    return 4 + 7 * (number - VISIBLE[0]), 42, 10, 12


def pictures(seed=0):
    """Yield a still, slightly noisy grey scene that a bright block crosses."""
    rng = np.random.default_rng(seed)
    scene = np.kron(rng.integers(70, 90, (HEIGHT // 8, WIDTH // 8)), np.ones((8, 8), int))
    for number in range(1, FRAMES + 1):
        picture = (scene + rng.integers(-1, 2, scene.shape)).astype(np.uint8)
        if number in VISIBLE:
            x, y, width, height = target_box(number)
            picture[y : y + height, x : x + width] = 230
        yield picture


def write_clip(folder, seed=0, labelled=VISIBLE, **meta):
    folder.mkdir(parents=True)
    write_video(folder / "video.mkv", pictures(seed))
    (folder / "gt.txt").write_text("".join("{},1,{},{},{},{}\n".format(n, *target_box(n)) for n in labelled))
    (folder / "meta.json").write_text(json.dumps({"chip": [32, 32], "first_scored_frame": 36} | meta))
    return folder
