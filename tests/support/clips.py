"""Small labelled clips for tests."""

import json

from farwatch.tools.synthetic.walk import FPS, walk, walker_in
from support.video import write_video

WIDTH, HEIGHT, FRAMES = 128, 96, 60
VISIBLE = range(42, 58)
_INDICES = [number - 1 for number in VISIBLE]  # labels count frames from 1


def target_box(number):
    return tuple(walker_in(_INDICES, (WIDTH, HEIGHT)).box((number - 1) / FPS))


def pictures(seed=0):
    return walk(FRAMES, _INDICES, (WIDTH, HEIGHT), seed)


def write_clip(folder, seed=0, labelled=VISIBLE, **meta):
    folder.mkdir(parents=True)
    write_video(folder / "video.mkv", pictures(seed))
    (folder / "gt.txt").write_text("".join("{},1,{},{},{},{}\n".format(n, *target_box(n)) for n in labelled))
    (folder / "meta.json").write_text(json.dumps({"chip": [32, 32], "first_scored_frame": 36} | meta))
    return folder
