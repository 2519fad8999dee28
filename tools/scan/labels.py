"""Places for the labels on the report's picture of the view, so that none covers another or leaves the picture."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from farwatch.edge.frame import Box

_LINES = 30  # along the picture's longer side
_LETTER = 0.5  # of a line's height: a monospaced letter's width, with room to spare
_REACH = 5  # lines


class Label(NamedTuple):
    text: str
    anchor: tuple[float, float]
    place: Box


def place_labels(wanted: Iterable[tuple[str, tuple[float, float]]], size: tuple[int, int]) -> list[Label | None]:
    """Each goes as near to its anchor as there is room, and earlier ones choose first. None had no room."""
    line = min(max(size) // _LINES, min(size)) or 1
    steps = np.arange(-2 * _REACH, 2 * _REACH + 1) * line / 2
    offsets = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 1, 2)
    offsets = offsets[np.argsort(np.hypot(*(offsets[:, 0] + (0, line * 0.7)).T))]  # best just above the anchor
    labels: list[Label | None] = []
    taken = np.empty((0, 2, 2))
    for text, anchor in wanted:
        while _width(text, line) > size[0] and len(text) > 1:
            text = text[:-2] + "…"
        extent = np.array([_width(text, line), line])
        starts = np.clip(anchor + offsets - extent / 2, 0, size - extent).round()
        is_free = ~((starts < taken[:, 1]) & (starts + extent > taken[:, 0])).all(axis=2).any(axis=1)
        start = starts[is_free.argmax(), 0]
        labels.append(Label(text, anchor, Box(*map(int, (*start, *extent)))) if is_free.any() else None)
        if is_free.any():
            taken = np.append(taken, [[start, start + extent]], axis=0)
    return labels


def _width(text: str, line: int) -> int:
    letters = sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
    return round((letters + 0.5) * _LETTER * line)
