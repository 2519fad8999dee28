"""What a camera has learned of its view, and how a frame matches it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.view.summary import FrameSummary, Plane, agreement, likeness, resized, slid_back

Squares = NDArray[np.bool_]

LEAST_SQUARES = 20
"""More than a caption or two can account for."""
SOLID = 0.7
"""The usual agreement of a square of ground or wall with itself."""

_AS_USUAL = 0.6  # of that
_RECOGNISED = 0.5  # a likeness of layouts


class Match(NamedTuple):
    """A frame against the known view. Its planes are a `FrameSummary`'s, slid back by any offset."""

    marks: Plane
    light: Plane
    texture: Plane
    agreement: Plane
    squares: Squares
    """The solid squares that show what they usually do."""
    holds: bool
    """Whether those are enough to say that this is the known view."""


@dataclass(eq=False)
class KnownView:
    """Running means of a `FrameSummary`'s figures. Arrays are replaced and never changed, so a copy can be shallow."""

    layout: Plane
    contrast: Plane
    """The size of the layout, over a longer time."""
    details: Plane
    stillness: Plane
    marks: Plane
    light: Plane
    texture: Plane
    solidity: Plane
    """How well each square usually agrees with `marks`. Sky, waves and drifting cloud do not."""
    brightness: float
    burnt_share: float
    familiarity: float = 0.0
    """How like `layout` a frame usually is."""

    @classmethod
    def of(cls, summary: FrameSummary) -> "KnownView":
        return cls(
            layout=summary.layout,
            contrast=np.abs(summary.layout),
            details=summary.details,
            stillness=np.zeros_like(summary.details),
            marks=summary.marks,
            light=summary.light,
            texture=summary.texture,
            solidity=np.zeros_like(summary.light),
            brightness=summary.brightness,
            burnt_share=summary.burnt_share,
        )

    @property
    def solid(self) -> Squares:
        return self.solidity > SOLID

    @property
    def has_ground(self) -> bool:
        return bool(np.count_nonzero(self.solid) >= LEAST_SQUARES)

    def match(self, summary: FrameSummary, offset: NDArray[np.float64] | None = None) -> Match:
        marks, light, texture = summary.marks, summary.light, summary.texture
        if offset is not None:
            marks, light, texture = (slid_back(plane, offset) for plane in (marks, light, texture))
        found, solid = agreement(marks, self.marks), self.solid
        squares = solid & (found > _AS_USUAL * self.solidity)
        holds = np.count_nonzero(squares) >= max(LEAST_SQUARES, np.count_nonzero(solid) / 4)
        return Match(marks, light, texture, found, squares, bool(holds))

    def slide(self, offset: NDArray[np.float64]) -> None:
        """Follow a camera that has come to rest a little to one side."""
        vars(self).update(vars(self._mapped(lambda _, plane: slid_back(plane, -offset))))

    def learn_clarity(self, summary: FrameSummary, last: FrameSummary, rate: float) -> None:
        self.contrast = towards(self.contrast, np.abs(summary.layout), rate)
        self.details = towards(self.details, summary.details, rate)
        self.stillness = towards(self.stillness, summary.stillness(last), rate)
        self.brightness += rate * (summary.brightness - self.brightness)
        self.burnt_share += rate * (summary.burnt_share - self.burnt_share)

    def without(self, squares: Squares) -> "KnownView":
        """With NaN in place of all that is known about some squares."""
        shares = squares.astype(np.float32)
        return self._mapped(lambda _, plane: np.where(resized(shares, plane.shape[::-1]) > 0, np.nan, plane))

    def filled_from(self, other: "KnownView") -> "KnownView":
        """With the other's figures in place of NaN."""
        return self._mapped(lambda name, plane: np.where(np.isnan(plane), getattr(other, name), plane))

    def _mapped(self, change: Callable[[str, Plane], Any]) -> "KnownView":
        planes = {name: change(name, plane) for name, plane in vars(self).items() if isinstance(plane, np.ndarray)}
        return replace(self, **planes)


def closest(views: Sequence[KnownView], summary: FrameSummary) -> KnownView:
    """Of one view in several lights, the one that a frame shows or, failing that, the one that is as bright."""
    best = max(views, key=lambda view: likeness(np.nan_to_num(view.layout), summary.layout))
    if likeness(np.nan_to_num(best.layout), summary.layout) < _RECOGNISED:
        best = min(views, key=lambda view: abs(view.brightness - summary.brightness))
    return best.filled_from(KnownView.of(summary))


def towards(mean: Plane, value: Plane, rate: float | Plane) -> Plane:
    """`rate` may be one for each square."""
    if isinstance(rate, np.ndarray):
        rate = resized(rate, mean.shape[::-1])
    return np.asarray(mean + rate * (value - mean), np.float32)
