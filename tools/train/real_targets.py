"""The labelled targets of fixed-camera footage, outlined and cut out by their difference from the background."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from farwatch.edge.frame import Box, Pixels
from farwatch.tools.evaluation import truth
from farwatch.tools.synthetic.sprites import Sprite

_BACKGROUND_PICTURES = 15
_LEAST_CHANGE, _SHARE_OF_PEAK, _LEAST_PIXELS = 7, 0.22, 3
_MARGIN_SHARE = 0.3  # of a label's size, searched around it
_LOOSE_SHARE = 0.6  # a label is loose if what changed in it has less of its size
_POSES, _POSE_S, _MOST_FIGURES = 5, 1 / 6, 40
_FIGURE_PX, _FILLS = (28, 128), (0.3, 0.85)


class RealTarget(NamedTuple):
    label: Box
    """As it was labelled, which may be loosely."""
    number: int
    outline: Box | None = None
    """A tight box, unless nothing in the label differs from the background."""
    stands_clear: bool = False
    """Of its neighbours, its shadow and the frame's edge."""


def real_targets(pictures: Pixels, boxes: Sequence[Sequence[truth.TruthBox]]) -> list[list[RealTarget]]:
    background = _background(pictures)
    return [[_outlined(picture, background, box) for box in own] for picture, own in zip(pictures, boxes, strict=True)]


def cut_outs(pictures: Pixels, fps: float, targets: Sequence[Sequence[RealTarget]]) -> list[list[Sprite]]:
    """Figures as `synthetic.figures` draws them, but with real gaits, textures and soft edges."""
    background, stride, figures = _background(pictures), max(round(_POSE_S * fps), 1), []
    starts = [(index, target) for index, own in enumerate(targets) for target in own if _is_clean(target, own)]
    for index, target in starts[:: max(len(starts) // _MOST_FIGURES, 1)]:
        followed = _followed(target, targets, range(index, len(targets), stride)[:_POSES])
        poses = [_sprite(pictures[at], background, label) for at, label in followed]
        if all(_FILLS[0] < pose[..., 1].mean() < _FILLS[1] for pose in poses):
            figures.append(poses)
    return figures


def _background(pictures: Pixels) -> Pixels:
    chosen = pictures[:: max(len(pictures) // _BACKGROUND_PICTURES, 1)]
    return np.array(np.sort(chosen, axis=0)[len(chosen) // 2], np.uint8)


def _outlined(picture: Pixels, background: Pixels, box: truth.TruthBox) -> RealTarget:
    label = Box(*(round(side) for side in box[:4])).within(*picture.shape[::-1])
    area, mask = _changed(picture, background, label)
    if np.count_nonzero(mask) < _LEAST_PIXELS:
        return RealTarget(label, box.id)
    x, y, width, height = cv2.boundingRect(mask)
    changed = Box(area.x + x, area.y + y, width, height)
    runs_on = 0 in (x, y) or x + width == area.width or y + height == area.height
    outline = changed if changed.size < _LOOSE_SHARE * label.size else label
    return RealTarget(label, box.id, outline, stands_clear=not runs_on)


def _changed(picture: Pixels, background: Pixels, label: Box) -> tuple[Box, Pixels]:
    """An area around a label, and in it the changed patches that reach into the label."""
    margin = round(_MARGIN_SHARE * label.size) + 2
    area = Box(label.x - margin, label.y - margin, label.width + 2 * margin, label.height + 2 * margin)
    area = area.within(*picture.shape[::-1])
    change = np.subtract(picture[_slices(area)], background[_slices(area)], dtype=np.float32)
    change = cv2.GaussianBlur(np.abs(change - np.median(change)), (0, 0), max(label.size / 80, 0.6))
    inner = _slices(label._replace(x=label.x - area.x, y=label.y - area.y))
    mask = change > max(_LEAST_CHANGE, _SHARE_OF_PEAK * np.percentile(change[inner], 99))
    gap = np.ones((label.size // 30 * 2 + 3,) * 2, np.uint8)
    _, patches = cv2.connectedComponents(cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, gap))
    return area, (np.isin(patches, patches[inner]) & (patches > 0)).view(np.uint8)


def _is_clean(target: RealTarget, others: Sequence[RealTarget]) -> bool:
    is_alone = all(other is target or other.label.gap_to(target.label) > 2 for other in others)
    return is_alone and target.stands_clear and target.outline is not None and target.outline.size >= _FIGURE_PX[0]


def _followed(target: RealTarget, targets: Sequence[Sequence[RealTarget]], indices: range) -> Iterator[tuple[int, Box]]:
    for index in indices:
        near = [other for other in targets[index] if other.label.gap_to(target.label) < 0]
        if len(near) != 1 or not _is_clean(near[0], targets[index]):
            return
        (target,) = near
        yield index, target.label


def _sprite(picture: Pixels, background: Pixels, label: Box) -> Sprite:
    area, mask = _changed(picture, background, label)
    own = _slices(Box(*cv2.boundingRect(mask)))
    grey, opacity = picture[_slices(area)][own], cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.7)[own]
    sprite = np.dstack([grey - np.average(grey, weights=opacity), opacity]).astype(np.float32)
    sprite[..., 0] /= max(np.sqrt(np.average(sprite[..., 0] ** 2, weights=opacity)), 1)
    scale = min(_FIGURE_PX[1] / max(grey.shape), 1)
    return np.asarray(cv2.resize(sprite, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.float32)


def _slices(box: Box) -> tuple[slice, slice]:
    return slice(box.y, box.y + box.height), slice(box.x, box.x + box.width)
