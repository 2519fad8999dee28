"""The last config that passed probation, laid over the device's own file. Nothing here writes."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.loading import Layer
from farwatch.edge.config.privacy import Framing, PrivacyRules, PrivateZone, private_zones
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.ledger import read_ledger
from farwatch.edge.protocol.documents import ConfigDocument, Signed, unseal

_FRAMING_KEYS = ("rotation", "size", "sensor_mode")


class GoodConfig(NamedTuple):
    """What a device runs between trials."""

    local: DeviceConfig
    device: DeviceConfig
    """`local` under `signed`."""
    signed: Signed[ConfigDocument] | None = None
    fault: str | None = None
    """Why the signed config is set aside."""
    held: tuple[PrivateZone, ...] = ()
    """The privacy zones of a config that is set aside."""

    @property
    def layer(self) -> Layer:
        return self.signed.document.config if self.signed else {}

    def set_aside(self, reason: object) -> "GoodConfig":
        """The local file alone, but for the signed privacy zones."""
        fault = f"the fleet's config is set aside: {reason}"
        return GoodConfig(self.local, self.local, None, fault, _private_zones_of(self.layer, self.local))

    def prepared(self, prepare: Callable[[DeviceConfig], None]) -> "GoodConfig":
        """Set the signed config aside if `prepare` refuses it. If it refuses the local file, that is raised."""
        try:
            prepare(self.device)
        except FarwatchError as error:
            if self.signed is None:
                raise
            return self.set_aside(error).prepared(prepare)
        return self

    def privacy(self, in_force: DeviceConfig, on_trial: Layer) -> PrivacyRules:
        """A new zone counts from the moment that its config is taken, and an old one until that config has passed."""
        zones = (
            *private_zones(self.device.config, _privacy_set_by(self.layer)),
            *self.held,
            *private_zones(in_force.config, accepted=False),
            *_private_zones_of(on_trial, self.local, accepted=False),
        )
        framing = Framing.of(in_force.config)
        return PrivacyRules(zones, framing, self.signed is not None, framing != Framing.of(self.local.config))


def last_good(local: DeviceConfig) -> GoodConfig:
    """This takes the state directory at its word. A command that root may run calls `verified_config`."""
    good = GoodConfig(local, local)
    try:
        ledger = read_ledger(local.state_dir, local.id) if local.config.fleet.public_keys else None
        if ledger and ledger.good:
            good = good._replace(signed=unseal(ledger.good.encode(), ConfigDocument, local.id))
            good = good._replace(device=local.under(good.layer))
    except FarwatchError as error:
        return good.set_aside(error)
    return good


def upcoming(good: GoodConfig) -> GoodConfig:
    """What a device that has no fleet config yet will run once it has taken its card's."""
    local = good.local
    if good.signed or good.fault or not (payload := local.document_on_card()):
        return good
    try:
        signed = unseal(payload, ConfigDocument, local.id, local.config.fleet.public_keys)
        return GoodConfig(local, local.under(signed.document.config), signed)
    except InputError as error:
        return good._replace(fault=f"the card's config is refused: {error}")


def stored_privacy(good: GoodConfig) -> PrivacyRules:
    """For a command that runs beside the daemon, or in its place. A trial can only add zones, whoever signed it."""
    on_trial: Layer = {}
    with contextlib.suppress(FarwatchError):  # `last_good` reports it
        ledger = read_ledger(good.local.state_dir, good.local.id)
        if ledger and ledger.trial:
            on_trial = unseal(ledger.trial.envelope.encode(), ConfigDocument, ledger.device).document.config
    return good.privacy(good.device, on_trial)


def _private_zones_of(layer: Layer, local: DeviceConfig, *, accepted: bool = True) -> tuple[PrivateZone, ...]:
    """Those that a signed config sets, even if the rest of it no longer fits the local file."""
    names = _privacy_set_by(layer)
    if not names:
        return ()
    source = {key: value for key, value in layer.get("source", {}).items() if key in _FRAMING_KEYS}
    for part in (layer, {"zones": {name: layer["zones"][name] for name in names}, "source": source}):
        with contextlib.suppress(InputError):
            zones = private_zones(local.under(part).config, names, accepted=accepted)
            return tuple(zone for zone in zones if zone.signed)
    return ()


def _privacy_set_by(layer: Layer) -> list[str]:
    return [name for name, zone in layer.get("zones", {}).items() if {"polygon", "privacy"} & set(zone)]
