"""A whole config, and its tables about the device itself."""

import re
from importlib.resources import files
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from farwatch.edge.config.delivery import CommandSettings, HomeAssistantSettings, MqttSettings, OutboxSettings
from farwatch.edge.config.schedule import names_sun
from farwatch.edge.config.section import ConfigPath, Name, Section
from farwatch.edge.config.site import SiteSettings
from farwatch.edge.config.source import SourceSettings
from farwatch.edge.config.watch import WatchSettings

MAX_PUBLIC_KEYS = 32
_NEEDS_LOCATION = "names the sun, so it needs a [site] table with the camera's latitude and longitude"
PRESETS = files("farwatch.firmware_config") / "boards"
BOARDS = sorted(file.name.removesuffix(".toml") for file in PRESETS.iterdir())


def _checked_public_key(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=", text.strip()):
        raise ValueError("not a public key: give the 44 characters that `farwatch fleet keygen` prints")
    return text.strip()


PublicKey = Annotated[str, AfterValidator(_checked_public_key)]
"""Ed25519's 32 bytes in base64."""


class DeviceSettings(Section):
    """Which camera this is."""

    id: Name | None = None
    """The name in topics and messages. The default joins host name, part of the machine id and the config's name."""
    board: Name | None = Field(default=None, json_schema_extra={"enum": [*BOARDS, None]})
    """A preset that lies under this file: pi4, pi5, jetson-orin or rtsp-box."""
    state_dir: ConfigPath | None = None
    """Where the outbox and pictures are kept. The default is systemd's state directory, else the user's."""
    trust_clock: bool = False
    """Trust the time though nothing synchronises it, as on a board with a battery-backed clock."""


class HealthSettings(Section):
    interval_s: float = Field(default=300.0, ge=1)
    """How often `health` is sent while nothing changes."""


class HookSettings(Section):
    """A local program for camera faults that opening the camera again does not cure."""

    command: tuple[str, ...] = Field(min_length=1)
    """The program and its arguments. No shell reads them."""
    after_s: float = Field(default=300.0, gt=0)
    """How long there must have been no signal."""
    every_s: float = Field(default=1800.0, ge=1)
    """The least time between two runs."""
    timeout_s: float = Field(default=60.0, gt=0)
    """The program is killed after this long."""


class MetricsSettings(Section):
    """A Prometheus endpoint. Without this table the device listens on no port."""

    port: int = Field(ge=1, le=65535)
    address: str = "127.0.0.1"
    """Use "0.0.0.0" to serve other machines."""


class FleetSettings(Section):
    """Whose signed configs this device takes."""

    public_keys: tuple[PublicKey, ...] = Field(default=(), max_length=MAX_PUBLIC_KEYS)
    """Without one, the device takes no remote config."""
    probation_s: float = Field(default=60.0, ge=0.1, le=86400)
    """How long a new config or version has to see well and reach the broker, not counting the time to learn."""
    allow_upgrade: bool = False
    """Let the holders of those keys replace the software, with `fleet upgrade`."""
    card_dir: ConfigPath | None = None
    """Where `fleet flash` wrote. For the service, the default is the boot partition."""


class Config(WatchSettings):
    """One camera's config."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    device: DeviceSettings = DeviceSettings()
    source: SourceSettings | None = None
    """Required by the commands that open a camera."""
    mqtt: MqttSettings | None = None
    """Without it, `run` prints events as JSON lines."""
    outbox: OutboxSettings = OutboxSettings()
    health: HealthSettings = HealthSettings()
    hook: HookSettings | None = None
    commands: CommandSettings = CommandSettings()
    home_assistant: HomeAssistantSettings = HomeAssistantSettings()
    metrics: MetricsSettings | None = None
    fleet: FleetSettings = FleetSettings()

    @model_validator(mode="after")
    def _check_site(self) -> "Config":
        for name, zone in self.zones.items():
            if zone.limits_metres and not isinstance(self.site, SiteSettings):
                raise ValueError(f"zones.{name}: a size in metres needs a [site] with the camera's height and aim")
            if names_sun(zone.schedule) and self.site is None:
                raise ValueError(f"zones.{name}.schedule {_NEEDS_LOCATION}")
        if self.source and names_sun(self.source.schedule) and self.site is None:
            raise ValueError(f"source.schedule {_NEEDS_LOCATION}")
        return self
