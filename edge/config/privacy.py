"""The privacy zones of a config, apart from it: they can outlast the config that set them."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

from farwatch.edge.config.login import public_url
from farwatch.edge.config.tables import Config
from farwatch.edge.config.watch import WatchSettings


class Framing(NamedTuple):
    """The settings that decide which part of the scene lies where in the picture."""

    rotation: int = 0
    crop: str = ""
    """Differs between settings that may crop the scene differently."""
    camera: str = ""

    @property
    def optics(self) -> tuple[str, str]:
        """All but rotation, which can be undone exactly."""
        return self.crop, self.camera

    @classmethod
    def of(cls, settings: WatchSettings) -> "Framing":
        if not (isinstance(settings, Config) and (source := settings.source)):
            return cls()
        return cls(source.rotation, f"size {source.size}, mode {source.sensor_mode}", public_url(source.url))


class PrivateZone(NamedTuple):
    name: str
    polygon: tuple[tuple[float, float], ...]
    framing: Framing
    """Of the picture that the polygon was drawn on."""
    signed: bool = False
    """Whether a signed config set it, and not the device's own file."""
    accepted: bool = True
    """False while its config has yet to pass probation."""

    @property
    def key(self) -> str:
        """A zone is known by its corners, so it stays the same under another name."""
        return hashlib.sha256(repr(self.polygon).encode()).hexdigest()[:8]


class PrivacyRules(NamedTuple):
    zones: tuple[PrivateZone, ...]
    framing: Framing
    """In force."""
    has_signed_config: bool = False
    """Without one in force, nothing has the authority to remove a zone that a signed config set."""
    framing_is_signed: bool = False
    """Whether it differs from that of the device's own file."""

    @classmethod
    def of(cls, settings: WatchSettings) -> "PrivacyRules":
        return cls(private_zones(settings), Framing.of(settings))


def private_zones(
    settings: WatchSettings, signed_names: Collection[str] = (), *, accepted: bool = True
) -> tuple[PrivateZone, ...]:
    return tuple(
        PrivateZone(name, zone.polygon, Framing.of(settings), name in signed_names, accepted)
        for name, zone in settings.zones.items()
        if zone.privacy
    )
