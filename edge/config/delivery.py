"""The tables about the broker, and what passes through it."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from farwatch.edge.config.login import Login, check_url, scheme_of
from farwatch.edge.config.section import ConfigPath, Section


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
    crops: bool = True
    """Also send each event's close-ups, from which the hub tells what it was."""
    clips: bool = True
    """Also send each event's clip."""

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or (8883 if parts.scheme == "mqtts" else 1883)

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
    """The room for messages, and again for pictures that wait. Past it, the oldest starts are dropped last of all."""
    daily_budget_mb: float | None = Field(default=None, gt=0, le=1e6)
    """What alerts may cost on a metered link. Clips are shed first, then pictures and updates, never a start or end."""


class CommandSettings(Section):
    """What the broker's other clients may ask of this device."""

    allow_disarm: bool = False
    """Let `command/arm`, and so Home Assistant's switch, stop and start alerts."""
    allow_pictures: bool = False
    """Let `command/picture`, and so the console, look through the camera. Privacy zones stay blank."""
    pictures_per_minute: float = Field(default=60.0, ge=1, le=600)
    """The most pictures to send on request, over time. Ten seconds' worth may go at once."""
    allow_resend: bool = True
    """Let `command/resend` fetch event messages again, so that a subscriber can fill its gaps."""


class HomeAssistantSettings(Section):
    discovery: bool = False
    """Announce the camera to Home Assistant."""
    prefix: str = Field(default="homeassistant", pattern=r"^[\w-]+(/[\w-]+)*$")
    """Home Assistant's discovery prefix."""
