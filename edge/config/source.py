"""The `[source]` table."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from farwatch.edge.config.login import Login, check_url, scheme_of
from farwatch.edge.config.schedule import Schedule, TimeZoneName, check_has_time_zone
from farwatch.edge.config.section import beside_config
from farwatch.edge.frame import check_frame_size

SourceKind = Literal["picamera2", "jetson", "v4l2", "network", "footage"]
UNSET_URL = "unset://source"
"""Stands in where a fleet's camera has no URL of its own, so that it reaches the broker and can be given one."""
MOST_PIXEL_ASPECT = 4.0
DeviceType = Literal["cuda", "vaapi", "vdpau", "qsv", "drm", "vulkan", "opencl", "videotoolbox", "amf"]
"""FFmpeg's kinds of decoding hardware, on Linux and macOS."""
_NETWORK_SCHEMES = ("rtsp", "rtsps", "http", "https")


class SourceSettings(Login):
    """Where frames come from."""

    url: str = Field(min_length=1, repr=False)
    """picamera2://0, jetson://0, /dev/video0, the URL of a stream or a snapshot, a video file or a folder of images."""
    fps: float | None = Field(default=None, ge=0.01, le=1000)
    """The most frames a second to look at. For a folder or raw MJPEG, the rate at which it was taken."""
    rotation: Literal[0, 90, 180, 270] = 0
    """Degrees to turn the picture clockwise."""
    pixel_aspect: float | None = Field(default=None, ge=1 / MOST_PIXEL_ASPECT, le=MOST_PIXEL_ASPECT)
    """A pixel's width over its height, for a recorder that squeezes the picture and does not say so."""
    hwaccel: Literal["auto", "off", DeviceType] = "auto"
    """Network cameras: the hardware that decodes. Where it cannot, software does."""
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
    """Pi and Jetson cameras: the longest exposure, which limits blur at dusk. Most Pi cameras stop at 66.7."""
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
    schedule: Schedule | None = None
    """When the camera is awake, such as ["sunset-sunrise"]. At other times it is closed. The default is always."""
    time_zone: TimeZoneName | None = None
    """The schedule's time zone, such as "Africa/Nairobi"."""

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
        if (url := url.strip()) == UNSET_URL:
            return url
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

    @model_validator(mode="after")
    def _check_schedule(self) -> "SourceSettings":
        check_has_time_zone(self.schedule, self.time_zone)
        return self
