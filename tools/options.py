"""Options that several commands share."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config import Config, load_config
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.detector import MIN_CHIP_SIDE
from farwatch.edge.config.loading import validate
from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.errors import InputError
from farwatch.edge.frame import MAX_SIDE, check_frame_size

Profile = Annotated[str | None, typer.Option(help=f"The detector: {', '.join(PROFILES)}.")]
Fps = Annotated[float | None, typer.Option(help="The frame rate of images or raw MJPEG, or in place of a video's own.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
IdentifyModel = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder with the model that labels events, in place of a download.")
]

CONSOLE_PORT = 8642
Port = Annotated[int, typer.Option(min=0, max=65535, help="The console's port. With 0, any that is free.")]
BrokerUrl = Annotated[str, typer.Argument(metavar="BROKER_URL", help="mqtt://HOST:PORT, or mqtts:// for TLS.")]
Username = Annotated[str | None, typer.Option(help="The user to log in as.")]
PasswordFile = Annotated[Path | None, typer.Option(help="A file that holds the password.")]
CaFile = Annotated[Path | None, typer.Option(help="The authority that signed the broker's certificate.")]
CertFile = Annotated[Path | None, typer.Option(help="A client certificate.")]
KeyFile = Annotated[Path | None, typer.Option(help="The client certificate's key.")]


def parse_broker(
    url: str,
    username: str | None,
    password_file: Path | None,
    ca_file: Path | None,
    cert_file: Path | None,
    key_file: Path | None,
) -> MqttSettings:
    files = {"password_file": password_file, "ca_file": ca_file, "cert_file": cert_file, "key_file": key_file}
    return validate(MqttSettings, {"url": url, "username": username} | files, "the broker")


def check_name(option: str, name: str | None) -> None:
    if name is not None and not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"{option} takes up to 64 letters, digits, _ and -")


def parse_chip(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,5})[xX×](\d{1,5})", text)
    if not match or not all(MIN_CHIP_SIDE <= int(side) <= MAX_SIDE for side in match.groups()):
        raise InputError(f"--chip takes WIDTHxHEIGHT, each from {MIN_CHIP_SIDE} to {MAX_SIDE}, not {text!r}")
    return int(match[1]), int(match[2])


def parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9})[xX×](\d{1,9})", text)):
        raise InputError(f"--size takes WIDTHxHEIGHT, such as 1920x1080, not {text!r}")
    check_frame_size(int(match[1]), int(match[2]))
    return int(match[1]), int(match[2])


def load_settings(path: Path | None, **detector_options: object) -> Config:
    """The config, or the defaults, with those `[detector]` keys replaced whose options are not None."""
    return with_detector(load_config(path) if path else Config(), **detector_options)


def with_detector(config: Config, **detector_options: object) -> Config:
    detector = config.detector.model_dump()
    if detector_options.get("profile") not in (None, config.detector.profile):
        detector["threshold"] = None  # it is on the other profile's scale
    detector |= {key: value for key, value in detector_options.items() if value is not None}
    return config.model_copy(update={"detector": validate(Config, {"detector": detector}, "bad option").detector})


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a file that cannot be written, or must not be, now and not after the run."""
    taken = {_identity(path) for path in inputs if path}
    for path in filter(None, outputs):
        if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path}: cannot write a file there")
        if _identity(path) in taken and not path.is_char_device():
            raise InputError(f"{path}: this would overwrite an input or another output")
        taken.add(_identity(path))


def _identity(path: Path) -> object:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()
