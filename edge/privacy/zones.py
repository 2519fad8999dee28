"""Privacy zones tied to the scene that they were drawn on, and their outlines in any later frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from farwatch.edge.config.privacy import Framing, PrivateZone
from farwatch.edge.frame import Frame
from farwatch.edge.privacy.mask import Outline, WithheldError
from farwatch.edge.view.alignment import Alignment
from farwatch.edge.view.landmarks import Placement, Points, distance_px, placed
from farwatch.edge.view.sketch import Sketch, relief_size

_MARGIN_PX = 2.0  # of a relief: the most by which landmarks that agree can differ
_MARGIN_PER_PX_MOVED = 0.1  # for the lens's distortion, and for near things moving against far ones
_ON_BORDER, _BEYOND_BORDER = 0.005, 0.5  # shares of the frame


class TiedZone(NamedTuple):
    zone: PrivateZone
    tie: Placement | None = None
    """From the polygon's fractions, with rotation undone, to the scene's coordinates. None until a frame is seen."""

    @property
    def corners(self) -> Points:
        """Fractions of the sensor's picture."""
        return _turned(_beyond_borders(np.array(self.zone.polygon)), -self.zone.framing.rotation)


@dataclass(frozen=True, eq=False)
class TiedZones:
    zones: tuple[TiedZone, ...] = ()
    framing: Framing = Framing()  # noqa: RUF009 (it is immutable)
    alignment: Alignment | None = None

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(tied.zone.key for tied in self.zones)

    @property
    def is_lost(self) -> bool:
        lost = self.alignment is not None and self.alignment.state == "lost"
        return bool(self.zones) and (lost or any(map(self._is_for_other_optics, self.zones)))

    @property
    def awaits_frame(self) -> bool:
        """Whether the next frame will tie a zone to the scene."""
        return not self.is_lost and any(tied.tie is None for tied in self.zones)

    @property
    def advice(self) -> str:
        names = ", ".join(dict.fromkeys(repr(tied.zone.name) for tied in self.zones))
        return (
            f"pictures are withheld, because the view has changed and privacy zone {names} cannot be found in it: "
            "restore the view, or redraw each privacy zone for the new one (any change to its polygon will do)"
        )

    def outlines(self, frame: Frame) -> list[Outline]:
        """Checked against this very frame, or else `WithheldError`."""
        if not self.zones:
            return []
        if any(map(self._is_for_other_optics, self.zones)):
            raise WithheldError(self.advice)
        rotation = self.framing.rotation
        if self.alignment is None:
            return self._placed(frame, rotation, None)
        placements, doubt_px = self.alignment.placements(Sketch.of(frame, rotation))
        if not placements:
            raise WithheldError(self.advice)
        return [outline for placement in placements for outline in self._placed(frame, rotation, placement, doubt_px)]

    def last_known_outlines(self, frame: Frame) -> list[Outline]:
        """One for each zone. This does not look at the pixels."""
        return self._placed(frame, self.framing.rotation, self._last_placement)

    def outlines_in_stored(self, view: Frame, rotation: int) -> list[Outline]:
        """In a picture from another day. If no landmark is found there, the camera is taken to have stood as now."""
        found: Sequence[Placement | None] = (
            self.alignment.found_in(Sketch.of(view, rotation).relief) if self.alignment else []
        )
        placements = found or [self._last_placement]
        return [outline for placement in placements for outline in self._placed(view, rotation, placement)]

    def lies_as(self, other: "TiedZones") -> bool:
        """Whether `last_known_outlines` gives the same, but for shake."""
        if (self.keys, self.framing) != (other.keys, other.framing):
            return False
        if (placement := self._last_placement) is None or (others := other._last_placement) is None:
            return placement is other._last_placement
        return distance_px(placement, others) < _MARGIN_PX

    def accepted(self) -> "TiedZones":
        return replace(self, zones=tuple(tied for tied in self.zones if tied.zone.accepted))

    @property
    def _last_placement(self) -> Placement | None:
        return self.alignment.placement if self.alignment and self.alignment.keyframes else None

    def _is_for_other_optics(self, tied: TiedZone) -> bool:
        return tied.tie is None and tied.zone.framing.optics != self.framing.optics

    def _placed(self, frame: Frame, rotation: int, placement: Placement | None, doubt_px: float = 0) -> list[Outline]:
        size, relief = (frame.width, frame.height), np.array(relief_size(frame, rotation))
        outlines = []
        for tied in self.zones:
            drawn = corners = tied.corners
            if placement is not None and tied.tie is not None:
                corners = placed(drawn, placement @ tied.tie) / relief
            moved_px = np.abs((corners - drawn) * relief).max(axis=1).min()
            margin_px = (_MARGIN_PX + doubt_px + _MARGIN_PER_PX_MOVED * moved_px) * max(size) / relief.max()
            outlines.append(Outline(_turned(corners, rotation) * size, margin_px))
        return outlines


def _turned(corners: Points, degrees_clockwise: int) -> Points:
    for _ in range(degrees_clockwise // 90 % 4):
        corners = np.column_stack([1 - corners[:, 1], corners[:, 0]])
    return corners


def _beyond_borders(corners: Points) -> Points:
    """A garden that the frame cuts off goes on outside it, and a knock can bring that part into view."""
    outwards = (corners >= 1 - _ON_BORDER).astype(float) - (corners <= _ON_BORDER)
    path = []
    for index, corner in enumerate(corners):
        # For the edges that end and start here: the direction out of the frame, if the edge runs along its border.
        before, after = (
            outwards[index] * (outwards[index] == outwards[(index + step) % len(corners)]) for step in (-1, 1)
        )
        beyond = corner + _BEYOND_BORDER * np.sign(before + after)
        path += [corner] * (not before.any()) + [beyond] * bool(before.any() or after.any())
        path += [corner] * bool(before.any() and not after.any())
    return np.array(path)
