"""A privacy zone on real footage, with the camera moved by software.

Run as a program, with a seed and folders of clips, it prints the table of docs/figures/sight.md.
"""

import itertools
import sys
import zlib
from collections import Counter
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from farwatch.edge.config.privacy import Framing, PrivacyRules, PrivateZone
from farwatch.edge.frame import Frame
from farwatch.edge.privacy.mask import WithheldError
from farwatch.edge.privacy.privacy import Privacy
from support.needs import corpus

MOVES = "still", "shake", "knock", "roll"
BLACK = 8  # grey levels. A frame that is darker shows nothing, and says nothing of a move.


@cache
def reduced(folder):
    """Up to 8 s, at 2 frames/s and at most 640 pixels a side."""
    with av.open(str(folder / "video.mp4")) as video:
        step = max(1, round(video.streams.video[0].average_rate / 2))
        pictures = [
            one.to_ndarray(format="gray") for one in itertools.islice(video.decode(video=0), 0, 16 * step, step)
        ]
    scale = min(640 / max(pictures[0].shape), 1)
    return np.array([cv2.resize(one, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for one in pictures])


def moves_of(kind, size, random):
    """For each frame from the move on. Lengths are for a picture of 640 pixels."""
    px, angle = max(size) / 640, random.choice([0, np.pi]) + random.uniform(-0.4, 0.4)
    move = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), random.choice([-8.0, 8.0]) * (kind == "roll"), 1)
    if kind == "knock":
        move[:, 2] = 100 * px * np.cos(angle), 100 * px * np.sin(angle)
    while True:
        if kind == "shake":
            move[:, 2] = px * random.uniform(-6, 6, 2)
        yield move


def outcome(name, clip, kind, seed):
    """With an odd seed the zone is painted a plain grey, and otherwise it shows what the clip does."""
    random, size = np.random.default_rng([seed, zlib.crc32(name.encode())]), clip.shape[:0:-1]
    left, top = random.uniform((0.2, 0.15), 0.55).tolist()
    polygon = (left, top), (left + 0.25, top), (left + 0.25, top + 0.3), (left, top + 0.3)
    zone = cv2.fillPoly(np.zeros_like(clip[0]), [np.rint(np.multiply(polygon, size)).astype(np.int32)], 255)
    privacy = Privacy(PrivacyRules((PrivateZone("zone", polygon, Framing()),), Framing()))
    still = [np.eye(2, 3)] * random.integers(2, max(3, len(clip) // 2))
    result = "masked"
    for index, (picture, move) in enumerate(
        zip(clip, itertools.chain(still, moves_of(kind, size, random)), strict=False)
    ):
        painted = np.where(zone * (seed % 2), np.uint8(105), picture)
        frame = Frame(cv2.warpAffine(painted, move, size, borderMode=cv2.BORDER_REFLECT), index / 2)
        privacy.follow(frame, frame.time)
        masked = privacy.masked(frame)
        try:
            if masked.bgr(masked.whole)[cv2.warpAffine(zone, move, size) > 127].max(initial=0) > BLACK:
                return "showed"
        except WithheldError:
            result = "withheld"
    return result


@pytest.mark.slow
@pytest.mark.parametrize("kind", MOVES)
@pytest.mark.parametrize("name", ["weather/rain_streaks", "weather/wheat_wind", "timelapse/cloud_cumulus"])
def test_where_nothing_stands_still_a_still_camera_sends_and_a_moved_one_shows_nothing_of_the_zone(name, kind):
    allowed = ["masked"] if kind == "still" else ["masked", "withheld"]
    assert outcome(name, reduced(corpus(name)), kind, seed=0) in allowed


if __name__ == "__main__":
    seed, *folders = sys.argv[1:]
    for kind in MOVES:
        print(kind, Counter(outcome(one.name, reduced(one), kind, int(seed)) for one in map(Path, folders)))
