"""Which areas are private, and where they lie now."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from farwatch.edge.config.privacy import PrivacyRules, PrivateZone
from farwatch.edge.config.zones import Zone
from farwatch.edge.frame import Frame
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.privacy.zones import TiedZone, TiedZones
from farwatch.edge.view.alignment import Alignment
from farwatch.edge.view.sketch import Sketch

_CHECK_EVERY_S = 0.5


class Privacy:
    """Belongs to the frame loop, and outlives any one source or config."""

    def __init__(self, rules: PrivacyRules, remembered: TiedZones | None = None) -> None:
        self.tied = remembered or TiedZones()
        self.held: tuple[PrivateZone, ...] = ()
        """The zones that only the memory of a signed config keeps in force."""
        self._checked_at = -math.inf
        self.obey(rules)

    @property
    def keys(self) -> frozenset[str]:
        return self.tied.keys

    @property
    def accepted_keys(self) -> frozenset[str]:
        return self.tied.accepted().keys

    @property
    def problems(self) -> list[str]:
        stays = "stays, though the signed config that set it is not in force: only another signed config removes it"
        return [self.tied.advice] * self.tied.is_lost + [f"privacy zone {zone.name!r} {stays}" for zone in self.held]

    def obey(self, rules: PrivacyRules) -> None:
        """A zone that was known already stays tied to the same part of the scene, whatever the new framing."""
        known = {tied.zone.key: tied for tied in self.tied.zones}
        wanted = {zone.key: zone for zone in reversed(rules.zones)}
        remembered = () if rules.has_signed_config else (tied.zone for tied in known.values())
        self.held = tuple(zone for zone in remembered if zone.signed and zone.accepted and zone.key not in wanted)
        zones = [_tied_as(zone, known.get(zone.key), rules) for zone in (*reversed(wanted.values()), *self.held)]
        alignment = self.tied.alignment if any(tied.tie is not None for tied in zones) else None
        if alignment and rules.framing.optics != self.tied.framing.optics:
            alignment = alignment.doubted()
        self.tied = TiedZones(tuple(zones), rules.framing, alignment)

    def follow(self, frame: Frame, now: float) -> None:
        """Take each frame. It is looked at twice a second, and only while there are zones."""
        tied = self.tied
        if not tied.zones or 0 <= now - self._checked_at < _CHECK_EVERY_S:
            return
        self._checked_at, sketch = now, Sketch.of(frame, tied.framing.rotation)
        alignment = tied.alignment.after(sketch) if tied.alignment else Alignment.starting_at(sketch)
        zones = tied.zones
        if alignment.state != "lost":
            tie = np.linalg.inv(alignment.placement) @ np.diag([*sketch.relief.shape[::-1], 1])
            zones = tuple(
                TiedZone(one.zone, tie) if one.tie is None and one.zone.framing.optics == tied.framing.optics else one
                for one in zones
            )
        self.tied = replace(tied, zones=zones, alignment=alignment)

    def masked(self, frame: Frame) -> MaskedFrame:
        tied = self.tied
        return MaskedFrame(frame, lambda: tied.outlines(frame))

    def among(self, zones: Mapping[str, Zone], frame: Frame) -> dict[str, Zone]:
        """A config's zones, with the private ones where they lie now."""
        found = {name: zone for name, zone in zones.items() if not zone.privacy}
        for (zone, _), outline in zip(self.tied.zones, self.tied.last_known_outlines(frame), strict=True):
            corners = np.round(outline.corners / (frame.width, frame.height), 4).tolist()
            name = f"{zone.name} {zone.key}" if zone.name in found else zone.name
            found[name] = Zone.model_construct(polygon=tuple(map(tuple, corners)), privacy=True)
        return found


def _tied_as(zone: PrivateZone, earlier: TiedZone | None, rules: PrivacyRules) -> TiedZone:
    if earlier and earlier.tie is not None:
        return TiedZone(zone._replace(framing=earlier.zone.framing), earlier.tie)
    if earlier and earlier.zone.accepted and rules.framing_is_signed:  # it came before the zone's first frame
        return TiedZone(zone._replace(framing=earlier.zone.framing._replace(camera=zone.framing.camera)))
    return TiedZone(zone)
