"""Random figures for training: people, animals, vehicles and things that fly. None comes from a photograph."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.tools.synthetic.ground import smooth_field
from farwatch.tools.synthetic.sprites import Sprite

_CANVAS_PX, _POSES = 64, 4


class _Limb(NamedTuple):
    """A stroke with round ends. Lengths are shares of the figure's size, from its middle."""

    start: complex
    stop: complex
    thickness: float
    part: int
    """Limbs of one part have one shade."""
    swing: complex = 0j
    """How far `stop` goes to either side in a stride."""


def _person(random: np.random.Generator) -> list[_Limb]:
    build, stride = random.uniform(0.8, 1.6), random.uniform(0.02, 0.22)
    lean = random.normal(0, 0.04) if random.random() < 0.85 else random.uniform(-0.3, 0.3)
    return [
        *(_Limb(side * 0.04, side * 0.05 + 0.43j, 0.1 * build, 0, side * stride) for side in (-1, 1)),
        _Limb(lean - 0.22j, -0.02j, 0.22 * build, 1),
        *(
            _Limb(lean - 0.26j, side * 0.1 + 0.03j, 0.07, int(random.integers(1, 3)), side * stride / 2)
            for side in (-1, 1)
        ),
        _Limb(lean - 0.42j, lean - 0.4j, 0.14, 3),
    ]


def _animal(random: np.random.Generator) -> list[_Limb]:
    legs, neck = random.uniform(0.15, 0.4), 0.4 + 1j * random.uniform(-0.3, 0.25)
    return [
        *(_Limb(x, x + 1j * legs, 0.06, 0, side * 0.08) for x in (-0.28, 0.18) for side in (-1, 1)),
        _Limb(-0.28, 0.16, random.uniform(0.2, 0.36), 1),
        _Limb(0.2, neck, 0.13, int(random.integers(1, 3)), 0.03j),
    ]


def _vehicle(random: np.random.Generator) -> list[_Limb]:
    """A car from any side, a lorry or a boat."""
    half, body = random.uniform(0.15, 0.36), random.uniform(0.12, 0.3)
    cabin, roof = random.uniform(-0.12, 0.12), random.uniform(0.03, 0.2)
    wheels = [_Limb(x + 0.5j * body, x + 0.5j * body, 0.16, 2) for x in (-half, half)] * (random.random() < 0.7)
    return [
        _Limb(cabin - roof - 0.6j * body, cabin + roof - 0.6j * body, 0.22, 0),
        _Limb(-half, half, body, int(random.integers(2))),
        _Limb(cabin - roof - 0.65j * body, cabin + roof - 0.65j * body, 0.1, 3),
        *wheels,
    ]


def _flyer(random: np.random.Generator) -> list[_Limb]:
    """A bird that beats its wings, or an aircraft or a drone that does not."""
    beat, tilt = random.choice([0, 0.25j]), np.exp(1j * random.normal(0, 0.3))
    wings = [_Limb(0, side * 0.42 * tilt - 0.08j, random.uniform(0.05, 0.14), 0, beat) for side in (-1, 1)]
    return [*wings, _Limb(-0.1 * tilt, 0.1 * tilt + 0.1j * random.random(), random.uniform(0.12, 0.3), 1)]


def _lump(random: np.random.Generator) -> list[_Limb]:
    ends = random.uniform(-0.28, 0.28, (random.integers(2, 5), 2)) @ [1, 1j]
    return [_Limb(0, end, random.uniform(0.15, 0.4), part, 0.06j * random.random()) for part, end in enumerate(ends)]


_KINDS: dict[Callable[[np.random.Generator], list[_Limb]], float] = {
    _person: 0.42,
    _vehicle: 0.25,
    _flyer: 0.13,
    _animal: 0.1,
    _lump: 0.1,
}


def figure(random: np.random.Generator) -> list[Sprite]:
    """The poses of one stride, in grey. Shades lie about 0, with a spread of about 1."""
    limbs = [*_KINDS][random.choice(len(_KINDS), p=[*_KINDS.values()])](random)
    shades, facing = random.standard_normal(4), random.choice([-1, 1])
    mottle = random.uniform(0, 0.7) * smooth_field((_CANVAS_PX,) * 2, random.uniform(6, 20), random)
    poses = np.zeros((_POSES if random.random() < 0.6 else 1, _CANVAS_PX, _CANVAS_PX, 2), np.float32)
    for index, pose in enumerate(poses):
        phase = math.sin(math.tau * (index + 0.3) / _POSES)
        for limb in limbs:
            ends = ((end + 0.5 + 0.5j) * _CANVAS_PX for end in (limb.start, limb.stop + phase * limb.swing))
            start, stop = ((round(end.real), round(end.imag)) for end in ends)
            cv2.line(pose, start, stop, (shades[limb.part], 1), max(round(limb.thickness * _CANVAS_PX), 1))
        pose[..., 0] += mottle
    x, y, width, height = cv2.boundingRect(poses[..., 1].max(axis=0).astype(np.uint8))
    poses[..., 0] -= np.average(poses[..., 0], weights=poses[..., 1])
    return [*poses[:, y : y + height, x : x + width][:, :, ::facing]]


def plain_figure(random: np.random.Generator) -> list[Sprite]:
    """A box or an oval of one shade, as a far thing looks, and as people draw one to try a detector."""
    sides = _CANVAS_PX, round(_CANVAS_PX * random.uniform(0.35, 1))
    rows, columns = sides if random.random() < 0.6 else sides[::-1]
    down, across = np.ogrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    inside = down**2 + across**2 <= random.choice([1, 2])
    return [np.dstack([np.zeros(inside.shape), inside]).astype(np.float32)]
