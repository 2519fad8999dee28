"""Privacy zones tied to the scene that they were drawn on, and their outlines in any later frame."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from farwatch.edge.config.privacy import Framing, PrivateZone
from farwatch.edge.frame import Frame
from farwatch.edge.privacy.mask import MaskedFrame, Outline, WithheldError
from farwatch.edge.view.pose import SAME_PX, Pose
from farwatch.edge.view.reduced import EDGE_MAP_PX, Placement, Points, ReducedFrame, distance_px, placed
from farwatch.edge.view.tracker import ON_BORDER, to_fractions, turning

_MARGIN_PER_PX_MOVED = 0.1  # for the lens's distortion, and for near things moving against far ones
_BEYOND_BORDER = 0.5  # of the frame


class TiedZone(NamedTuple):
    zone: PrivateZone
    tie: Placement | None = None
    """From the polygon's fractions, with rotation undone, to the scene's coordinates. None until a frame is seen."""

    @property
    def corners(self) -> Points:
        """Fractions of the sensor's picture."""
        return placed(_beyond_borders(np.array(self.zone.polygon)), turning(-self.zone.framing.rotation))


@dataclass(frozen=True, eq=False)
class TiedZones:
    """The zones and the pose of one moment. It is immutable, so any thread may mask with it."""

    zones: tuple[TiedZone, ...] = ()
    framing: Framing = Framing()  # noqa: RUF009 (it is immutable)
    pose: Pose = field(default_factory=Pose)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(tied.zone.key for tied in self.zones)

    @property
    def is_lost(self) -> bool:
        return bool(self.zones) and (self.pose.grounds == "lost" or self._has_other_optics)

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

    def masked(self, frame: Frame) -> MaskedFrame:
        """The zones are looked for in this very frame, once pixels are asked for."""
        return MaskedFrame(frame, lambda: self._outlines(frame), self.keys)

    def last_known_outlines(self, frame: Frame) -> list[Outline]:
        """This does not look at the pixels."""
        pose = self.pose
        placements = [pose.placement]
        if distance_px(pose.placement, pose.rest) >= SAME_PX:
            placements.append(pose.rest)
        return [outline for one in placements for outline in self._placed(frame, self.framing.rotation, one)]

    def outlines_in_stored(self, view: Frame, rotation: int) -> list[Outline]:
        """In a picture from another day. If no landmark is found there, the camera is taken to have stood as now."""
        placements = self.pose.found_in(ReducedFrame.of(view, rotation)) or [self.pose.placement, self.pose.aim]
        return [outline for one in placements for outline in self._placed(view, rotation, one, self.pose.doubt_px)]

    def lies_as(self, other: "TiedZones") -> bool:
        """Whether the camera rests as it did, and `last_known_outlines` gives the same but for shake."""
        if (self.keys, self.framing) != (other.keys, other.framing) or self.pose.rest is not other.pose.rest:
            return False
        return not self.zones or distance_px(self.pose.placement, other.pose.placement) < SAME_PX

    def accepted(self) -> "TiedZones":
        return replace(self, zones=tuple(tied for tied in self.zones if tied.zone.accepted))

    @property
    def _has_other_optics(self) -> bool:
        """Whether a zone was drawn for a crop or a camera that it was never seen with."""
        return any(tied.tie is None and tied.zone.framing.optics != self.framing.optics for tied in self.zones)

    def _outlines(self, frame: Frame) -> list[Outline]:
        rotation = self.framing.rotation
        if self._has_other_optics:
            raise WithheldError(self.advice)
        if all(tied.tie is None for tied in self.zones):
            return self._placed(frame, rotation, self.pose.placement)
        placements = self.pose.open_placements(ReducedFrame.of(frame, rotation))
        if not placements:
            raise WithheldError(self.advice)
        return [outline for one, doubt_px in placements for outline in self._placed(frame, rotation, one, doubt_px)]

    def _placed(self, frame: Frame, rotation: int, placement: Placement, doubt_px: float = 0) -> list[Outline]:
        size = frame.width, frame.height
        to_frame, px_per_map_px = to_fractions(frame, rotation) @ placement, max(size) / EDGE_MAP_PX
        outlines = []
        for tied in self.zones:
            drawn = placed(tied.corners, turning(rotation)) * size
            corners = drawn if tied.tie is None else placed(tied.corners, to_frame @ tied.tie) * size
            moved_px = np.abs(corners - drawn).max(axis=1).min()
            outlines.append(Outline(corners, (SAME_PX + doubt_px) * px_per_map_px + _MARGIN_PER_PX_MOVED * moved_px))
        return outlines


def _beyond_borders(corners: Points) -> Points:
    """A garden that the frame cuts off goes on outside it, and a knock can bring that part into view."""
    outwards = (corners >= 1 - ON_BORDER).astype(float) - (corners <= ON_BORDER)
    path = []
    for index, corner in enumerate(corners):
        # For the edges that end and start here: the direction out of the frame, if the edge runs along its border.
        before = outwards[index] * (outwards[index] == outwards[index - 1])
        after = outwards[index] * (outwards[index] == outwards[(index + 1) % len(corners)])
        if not before.any():
            path.append(corner)
        if before.any() or after.any():
            path.append(corner + _BEYOND_BORDER * np.sign(before + after))
        if before.any() and not after.any():
            path.append(corner)
    return np.array(path)
