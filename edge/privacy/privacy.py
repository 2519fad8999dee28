"""The one holder of the privacy zones in force."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from farwatch.edge.config.privacy import PrivacyRules, PrivateZone
from farwatch.edge.config.source import UNSET_URL
from farwatch.edge.config.zones import Zone
from farwatch.edge.frame import Frame
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.privacy.zones import TiedZone, TiedZones
from farwatch.edge.view.reduced import edge_map_size
from farwatch.edge.view.tracker import ViewTracker


class Privacy:
    """`obey` and `follow` belong to the frame loop, and any thread may read the rest. It outlives any one config."""

    def __init__(self, rules: PrivacyRules, remembered: TiedZones | None = None) -> None:
        self.tied = remembered or TiedZones(framing=rules.framing)
        self.tracker = ViewTracker(self.tied.pose)
        self._held: Sequence[PrivateZone] = ()
        """The zones that only the memory of a signed config keeps in force."""
        self.obey(rules)

    @property
    def keys(self) -> frozenset[str]:
        return self.tied.keys

    @property
    def problems(self) -> list[str]:
        stays = "stays, though the signed config that set it is not in force: only another signed config removes it"
        tied, problems = self.tied, [f"privacy zone {zone.name!r} {stays}" for zone in self._held]
        has_source = tied.framing.camera != UNSET_URL
        return [tied.advice, *problems] if tied.is_lost and has_source else problems

    def obey(self, rules: PrivacyRules) -> None:
        """A zone that was known already stays tied to the same part of the scene, whatever the new framing."""
        known = {tied.zone.key: tied for tied in self.tied.zones}
        wanted = {zone.key: zone for zone in reversed(rules.zones)}
        remembered = () if rules.has_signed_config else (tied.zone for tied in known.values())
        self._held = [zone for zone in remembered if zone.signed and zone.accepted and zone.key not in wanted]
        zones = tuple(_tied_as(zone, known.get(zone.key), rules) for zone in (*reversed(wanted.values()), *self._held))

        tracker, has_new_optics = self.tracker, rules.framing.optics != self.tied.framing.optics
        tracker.rotation = rules.framing.rotation
        tracker.holds_privacy = any(tied.tie is not None for tied in zones)
        if zones or has_new_optics:  # the first zone is drawn on what the camera sees now, whatever it saw before
            tracker.accept_view()
        if has_new_optics:
            tracker.distrust()
        self.tied = TiedZones(zones, rules.framing, tracker.pose)

    def follow(self, frame: Frame, now: float) -> None:
        """Take each frame, and tie new zones to the scene in it."""
        tracker, tied = self.tracker, self.tied
        if tied.awaits_frame:
            tracker.look(frame, now)
            tied = replace(tied, pose=tracker.pose)
        if tied.awaits_frame:
            tie = np.linalg.inv(tracker.pose.aim) @ np.diag([*edge_map_size(frame, tracker.rotation), 1])
            tied = replace(tied, zones=tuple(TiedZone(one.zone, tie) if one.tie is None else one for one in tied.zones))
            tracker.holds_privacy = True
        tracker.follow(frame, now)
        self.tied = tied if tied.pose is tracker.pose else replace(tied, pose=tracker.pose)

    def masked(self, frame: Frame) -> MaskedFrame:
        return self.tied.masked(frame)

    def as_zones(self, frame: Frame) -> dict[str, Zone]:
        """For the event rules: each place where a privacy zone may lie now."""
        zones = {}
        for number, outline in enumerate(self.tied.last_known_outlines(frame)):
            corners = (outline.corners / (frame.width, frame.height)).tolist()
            name = f"private\t{number}"  # no config can give a zone this name
            zones[name] = Zone.model_construct(polygon=tuple(map(tuple, corners)), privacy=True)
        return zones


def _tied_as(zone: PrivateZone, earlier: TiedZone | None, rules: PrivacyRules) -> TiedZone:
    if earlier and earlier.tie is not None:
        return TiedZone(zone._replace(framing=earlier.zone.framing), earlier.tie)
    if earlier and earlier.zone.accepted and rules.framing_is_signed:  # it came before the zone's first frame
        return TiedZone(zone._replace(framing=earlier.zone.framing._replace(camera=zone.framing.camera)))
    return TiedZone(zone)
