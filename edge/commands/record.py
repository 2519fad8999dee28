"""`farwatch record`: footage for `scan` and `calibrate`."""

import contextlib
import logging
import shutil
import signal
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import av
import numpy as np
import typer
from av.video.reformatter import ColorRange, Colorspace

from farwatch.edge.commands.run import ConfigOption
from farwatch.edge.commands.service import verified_config
from farwatch.edge.config.device import SYSTEM_CONFIG, load_device
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.good_config import stored_privacy
from farwatch.edge.frame import Frame, Pixels
from farwatch.edge.privacy.file import PrivacyFile
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.sources import open_source
from farwatch.edge.sources.capture import Capture, Captured
from farwatch.edge.system import state

log = logging.getLogger(__name__)

_SPARE_BYTES = 200e6  # left free for the outbox and the system
_MILLISECOND = Fraction(1, 1000)
# Each frame is coded alone, which is cheap without a hardware encoder and adds no keyframe pulse to calibrate on.
_MJPEG = "mjpeg", {"qmin": "2", "qmax": "2", "strict": "unofficial"}  # "unofficial" admits limited-range luma
_LOSSLESS = "libx264", {"qp": "0", "g": "1", "preset": "ultrafast", "tune": "zerolatency"}


class Recorder:
    """Writes Matroska, which stays readable if the power fails. It takes its size and range from the first frame."""

    def __init__(self, path: Path, first: Frame, fps: float, *, lossless: bool) -> None:
        self._start, self._last_ms = first.time, -1
        self._container = av.open(str(path.absolute()), "w", format="matroska")
        codec, options = _LOSSLESS if lossless else _MJPEG
        stream = self._container.add_stream(codec, Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        encoder = stream.codec_context
        encoder.width, encoder.height = first.width & ~1, first.height & ~1  # 4:2:0 wants even sides
        encoder.pix_fmt, encoder.time_base = "yuv420p", _MILLISECOND
        encoder.color_range = ColorRange.MPEG if first.limited_range else ColorRange.JPEG
        if first.matrix == "bt709":
            encoder.colorspace = Colorspace.ITU709

    def write(self, frame: MaskedFrame) -> None:
        picture = av.VideoFrame(frame.size[0] & ~1, frame.size[1] & ~1, "yuv420p")
        for plane, pixels in zip(picture.planes, frame.planes(), strict=True):
            padded: Pixels = np.frombuffer(plane, np.uint8)  # type: ignore[call-overload, unused-ignore]
            padded.reshape(-1, plane.line_size)[: plane.height, : plane.width] = pixels[: plane.height, : plane.width]
        picture.pts = self._last_ms = max(self._last_ms + 1, round(1000 * (frame.time - self._start)))
        picture.time_base = _MILLISECOND
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        self._container.close()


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
