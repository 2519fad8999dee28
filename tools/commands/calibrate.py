"""`farwatch calibrate`: a threshold for one scene, from a budget of false events."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.config import Config
from farwatch.edge.detector.precompile import precompile
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.tools import options
from farwatch.tools.calibration.budget import parse_budget
from farwatch.tools.calibration.candidates import count_events, threshold_at
from farwatch.tools.calibration.choice import choose
from farwatch.tools.calibration.footage import LIVE_SECONDS, Playback
from farwatch.tools.calibration.limits import Column, find_limits
from farwatch.tools.calibration.result import Calibration
from farwatch.tools.fleet import edit_device
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.toml_editing import TomlFile
from farwatch.tools.terminal import print_json, with_progress

log = logging.getLogger(__name__)

_LEAST_WATCHED_S = 2.0  # in less, an event could hardly start


def main(
    false_events: Annotated[str, typer.Option(metavar="N/TIME", help="The budget, such as 2/day or 1/hour.")],
    footage: Annotated[
        Path | None, typer.Argument(metavar="INPUT", help="A video or a folder. The default is the config's source.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Read this config, and write the threshold into it.")
    ] = None,
    fleet: Annotated[Path | None, typer.Option(help="Or do so with one device of this fleet file.")] = None,
    device: Annotated[str | None, typer.Option(metavar="ID", help="The device in the fleet file.")] = None,
    seconds: Annotated[
        float | None,
        typer.Option(help=f"How long to watch: by default all of a file, or {LIVE_SECONDS:g} live."),
    ] = None,
    profile: options.Profile = None,
    fps: options.Fps = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write nothing.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Set the threshold from a budget of false events. Every confirmed event in the footage counts as false."""
    budget = parse_budget(false_events)
    settings = options.with_detector(_load(config, fleet, device), profile=profile)
    if not (origin := footage or (config and settings.source)):
        raise InputError("give a video or a folder of images, or a --config that has a source.url")
    if fps is not None and not footage:
        raise InputError("--fps goes with a video or a folder; for the config's own source, set source.fps")
    destination = None if dry_run else fleet or config
    options.check_writable([destination])
    if destination:
        _write(destination, device, settings, settings.threshold, rehearse=True)

    source = Playback(origin, fps, seconds)
    precompile(settings.detector)  # or that would be part of the seconds for which a camera is watched
    counted = count_events(
        with_progress(source.play(), "Counting false events", source.frame_count), source.fps, settings
    )
    if counted.seconds < _LEAST_WATCHED_S:
        watched = f"under {_LEAST_WATCHED_S:g} s of it came after learning the scene, with a camera that could see"
        raise InputError(f"the footage is too short: {watched}")
    choice = choose(counted, budget)
    threshold = threshold_at(choice.factor, settings)
    thresholds = {threshold, settings.threshold}
    lenient = options.with_detector(settings, threshold=min(thresholds))  # its looks serve the other threshold too
    limits = find_limits(
        lambda: with_progress(source.play(), "Trying targets", stays=False), source.fps, lenient, thresholds
    )
    is_useless = limits is not None and not any(limit.contrast for limit in limits[Column(threshold, "possible")])
    if destination and not is_useless:
        _write(destination, device, settings, threshold)

    result = Calibration(settings, budget, counted, choice, limits, None if is_useless else destination)
    if as_json:
        print_json(result.as_dict())
    else:
        result.print()
    if is_useless:
        raise FarwatchError(
            "that threshold finds no target: ignore what stirs, allow more events, or record for longer"
        )
    if destination and not fleet and settings.fleet.public_keys:
        log.warning("a threshold in the fleet's signed config overrides this one: use --fleet to set it there")


def _load(config: Path | None, fleet: Path | None, device: str | None) -> Config:
    if (fleet is None) != (device is None) or (config and fleet):
        raise InputError("give either --config, or --fleet with --device")
    return load_fleet(fleet).device(device).config() if fleet and device is not None else options.load_settings(config)


def _write(path: Path, device: str | None, settings: Config, threshold: float, *, rehearse: bool = False) -> None:
    """The profile is written too, because a threshold means nothing on another profile's scale."""
    values = {"profile": settings.detector.profile, "threshold": threshold}
    if device:
        edit_device(path, device, {("detector", key): value for key, value in values.items()}, write=not rehearse)
        return
    file = TomlFile(path)
    file.edit(("detector",), {(key,): value for key, value in values.items()})
    if not rehearse:
        file.save()
