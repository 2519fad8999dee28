"""`farwatch record`: footage for `scan` and `calibrate`."""

import contextlib
import logging
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.commands.run import ConfigOption
from farwatch.edge.commands.service import verified_config
from farwatch.edge.config.device import SYSTEM_CONFIG, load_device
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.evidence.recorder import Recorder
from farwatch.edge.fleet.good_config import stored_privacy
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.edge.sources import open_source
from farwatch.edge.sources.capture import Capture, Captured
from farwatch.edge.system import state

log = logging.getLogger(__name__)

_SPARE_BYTES = 200e6  # left free for the outbox and the system


def main(
    output: Annotated[Path, typer.Argument(help="The .mkv file to write.")],
    config: ConfigOption = SYSTEM_CONFIG,
    seconds: Annotated[float, typer.Option(min=0.01, help="How long to record. Ctrl-C stops sooner.")] = 60,
    lossless: Annotated[bool, typer.Option("--lossless", help="Keep every pixel; much larger than MJPEG.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Save footage from the config's source, as the detector would see it."""
    good = verified_config(load_device(config))
    device = good.device
    if good.fault:
        log.warning("%s", good.fault)
    if output.suffix.lower() != ".mkv":
        raise InputError(f"{output}: the recording is Matroska, so its name must end in .mkv")
    if not output.absolute().parent.is_dir():
        raise InputError(f"{output.parent}: no such folder")
    if output.exists() and not force:
        raise InputError(f"{output} exists: give another name, or --force")
    if device.source.kind == "footage":
        open_source(device.source).close()
        if output.exists() and output.samefile(device.source.url):
            raise InputError(f"{output} is the source itself")
    with state.as_owner(device.state_dir):
        privacy = PrivacyFile(device.state_dir).recall(stored_privacy(good))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    capture, count, length_s = Capture(device.source), 0, 0.0
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        stack.callback(capture.stop, 3)
        for frame, _, fps in _frames(capture, seconds, output):
            privacy.follow(frame, frame.time)
            if count == 0:
                recorder = Recorder(output, frame, fps, lossless=lossless)
                stack.callback(recorder.close)
                log.info("recording %dx%d at %.3g frames/s", frame.width, frame.height, fps)
            recorder.write(privacy.masked(frame))
            count, length_s = count + 1, frame.time + 1 / fps
    if count:
        size_mb = output.stat().st_size / 1e6
        print(f"{output}: {count} frames, {length_s:.1f} s, {size_mb:.1f} MB, {capture.dropped} frames dropped")


def _frames(capture: Capture, seconds: float, output: Path) -> Iterator[Captured]:
    """Raises `FarwatchError` when the recording cannot go on. What has been written by then is a whole file."""
    shape = None
    while not capture.ended:
        if (captured := capture.take(0.1)) is None:
            if capture.fault:
                raise FarwatchError(f"{capture.fault} (if the service holds the camera, stop it first)")
            continue
        if captured.frame.time >= seconds:
            return
        shape = shape or captured.frame.pixels.shape
        if captured.frame.pixels.shape != shape:
            raise FarwatchError("the recording stopped because the camera changed its resolution")
        if shutil.disk_usage(output.absolute().parent).free < _SPARE_BYTES:
            raise FarwatchError(f"the recording stopped with under {_SPARE_BYTES / 1e6:.0f} MB free on the disk")
        yield captured
    if capture.failure:
        raise capture.failure
