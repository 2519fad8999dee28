"""The tables of a config file, apart from those that the pipeline defines."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from farwatch.edge.config.login import ConfigPath, Login, beside_config
from farwatch.edge.config.urls import check_url, scheme_of
from farwatch.edge.events.settings import WatchSettings
from farwatch.edge.frame import check_frame_size
from farwatch.edge.section import Section

NAME_PATTERN = r"[A-Za-z0-9_-]{1,64}"
Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
SourceKind = Literal["picamera2", "jetson", "v4l2", "network", "footage"]

_NETWORK_SCHEMES = ("rtsp", "rtsps", "http", "https")
MAX_PUBLIC_KEYS = 32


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
    board: Name | None = None
    """A preset that lies under this file: pi4, pi5, jetson-orin or rtsp-box."""
    state_dir: ConfigPath | None = None
    """Where the outbox and pictures are kept. The default is systemd's state directory, else the user's."""
    trust_clock: bool = False
    """Trust the time though nothing synchronises it, as on a board with a battery-backed clock."""


class SourceSettings(Login):
    """Where frames come from."""

    url: str = Field(min_length=1, repr=False)
    """picamera2://0, jetson://0, /dev/video0, an rtsp or http URL, a video file or a folder of images."""
    fps: float | None = Field(default=None, ge=0.01, le=1000)
    """The most frames a second to look at. For a folder, the rate at which its images were taken."""
    rotation: Literal[0, 90, 180, 270] = 0
    """Degrees to turn the picture clockwise."""
    realtime: bool = False
    """Files: play at the file's own rate, and drop frames as a camera would."""
    loop: bool = False
    """Files: start again at the end."""
    size: tuple[int, int] | None = None
    """Local cameras: width and height before rotation. The default is the full sensor."""
    sensor_mode: int | None = Field(default=None, ge=0)
    """Pi and Jetson cameras: the number of a sensor mode. The default is the largest."""
    focus: Annotated[float, Field(ge=0)] | Literal["auto"] = 0.0
    """Pi and V4L2 cameras: where the lens is locked (0 is infinity; dioptres on a Pi), or "auto"."""
    max_exposure_ms: float | None = Field(default=None, ge=0.1, le=10_000)
    """Pi and Jetson cameras: the longest exposure, which limits blur at dusk."""
    gain: float | None = Field(default=None, gt=0)
    """Local cameras: a fixed analogue gain. The default is automatic."""
    denoise: Literal["off", "fast", "high_quality"] = "off"
    """Pi and Jetson cameras. Noise reduction also wipes out targets of a few pixels."""
    buffers: int = Field(default=3, ge=2, le=32)
    """Pi and V4L2 cameras: how many frame buffers the driver allocates."""
    verify_tls: bool = True
    """rtsps and https cameras: accept only a certificate that the system trusts. Most cameras sign their own."""
    timeout_s: float = Field(default=10.0, ge=0.1, le=600)
    """A camera that sends no frame for this long is opened again."""

    @property
    def kind(self) -> SourceKind:
        match scheme_of(self.url):
            case "picamera2" | "jetson" as kind:
                return kind
            case None:
                return "v4l2" if self.url.startswith(("/dev/video", "/dev/v4l/")) else "footage"
        return "network"

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str, info: ValidationInfo) -> str:
        url = url.strip()
        scheme = scheme_of(url)
        if url and scheme is None and not re.search(r":.*@|[?&]\w+=", url):  # else a URL that lost its scheme
            return str(beside_config(Path(url), info))
        if scheme not in ("picamera2", "jetson"):
            check_url(url, (*_NETWORK_SCHEMES, "picamera2", "jetson"))
        elif not re.fullmatch(r"\w+://[0-9]{1,3}", url):
            raise ValueError(f"give the camera's number, as in {scheme}://0")
        return f"{scheme}:{url.partition(':')[2]}"

    @field_validator("size")
    @classmethod
    def _check_size(cls, size: tuple[int, int] | None) -> tuple[int, int] | None:
        if size:
            check_frame_size(*size)
        return size


class MqttSettings(Login):
    """The broker."""

    url: str = Field(repr=False)
    """mqtt://HOST:PORT, or mqtts:// for TLS. The ports default to 1883 and 8883."""
    ca_file: ConfigPath | None = None
    """The authority that signed the broker's certificate. The default is the system's authorities."""
    ca_pem: str | None = Field(default=None, pattern="-----BEGIN CERTIFICATE-----")
    """An authority as text, which a signed config can carry. It is trusted as well as `ca_file`."""
    cert_file: ConfigPath | None = None
    """This device's client certificate."""
    key_file: ConfigPath | None = None
    """The certificate's private key, if that is in a file of its own."""
    version: Literal["auto", "5", "3.1.1"] = "auto"
    """With "auto", each connection tries MQTT 5 first."""
    keepalive_s: int = Field(default=60, ge=1, le=3600)
    """The broker calls the device offline after one and a half times this silence."""
    last_snapshot: bool = False
    """Have the broker retain the latest event's picture."""
    crops: bool = False
    """Also send the close-ups from each event's course, and not only its snapshot."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        check_url(url.strip(), ("mqtt", "mqtts"))
        return url.strip()

    @model_validator(mode="after")
    def _check_tls(self) -> "MqttSettings":
        if (self.ca_file or self.ca_pem or self.cert_file) and scheme_of(self.url) != "mqtts":
            raise ValueError("certificates need an mqtts:// URL; mqtt:// is not encrypted")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        return self


class OutboxSettings(Section):
    """What waits for the broker."""

    quota_mb: float = Field(default=100.0, ge=0.1, le=100_000)
    """Past this, pictures are dropped, then updates, and the oldest starts last of all."""
    daily_budget_mb: float | None = Field(default=None, gt=0, le=1e6)
    """What alerts may cost on a metered link. Pictures are shed first, then updates, and never a start or an end."""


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


class CommandSettings(Section):
    """What the broker's other clients may ask of this device."""

    allow_disarm: bool = False
    """Let `command/arm`, and so Home Assistant's switch, stop and start alerts."""
    allow_pictures: bool = False
    """Let `command/picture`, and so the console, look through the camera. Privacy zones stay blank."""
    pictures_per_minute: float = Field(default=60.0, ge=1, le=600)
    """The most pictures to send on request, over time. Ten seconds' worth may go at once."""


class HomeAssistantSettings(Section):
    discovery: bool = False
    """Announce the camera to Home Assistant."""
    prefix: str = Field(default="homeassistant", pattern=r"^[\w-]+(/[\w-]+)*$")
    """Home Assistant's discovery prefix."""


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
    """How long a new config has to show frames and reach the broker."""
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
