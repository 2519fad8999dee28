"""A Jetson's CSI camera, through a GStreamer child: OpenCV's wheel has no GStreamer."""

import contextlib
import fcntl
import math
import os
import re
import select
import shutil
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.frame import Frame, Pixels, check_frame_size
from farwatch.edge.sources.base import SENSOR_FPS, BufferPool, Source, SourceError, choose_mode, split_i420
from farwatch.edge.system.threads import Worker

_LAUNCH = "gst-launch-1.0"
_MODE = re.compile(r"GST_ARGUS: (\d+) x (\d+) FR = ([\d.]+) fps.*Exposure Range min (\d+), max (\d+)")
_FLIP_METHOD = {0: 0, 90: 3, 180: 2, 270: 1}
_TNR_MODE = {"off": 0, "fast": 1, "high_quality": 2}
_SHORTEST_EXPOSURE_NS = 34_000  # older releases of nvarguscamerasrc ignore a range that starts below this


class _Mode(NamedTuple):
    width: int
    height: int
    fps: float
    shortest_ns: float
    longest_ns: float


class JetsonCamera(Source):
    def __init__(self, settings: SourceSettings) -> None:
        if shutil.which(_LAUNCH) is None:
            raise SourceError(f"{_LAUNCH} is missing: apt install gstreamer1.0-tools")
        self._settings = settings
        self._camera = ["nvarguscamerasrc", f"sensor-id={settings.url.rpartition('/')[2]}"]
        modes = self._list_modes()
        self._number = choose_mode([mode[:3] for mode in modes], settings.sensor_mode)
        self._mode = modes[self._number]
        # nvarguscamerasrc drops a rate's fraction. Frames beyond those wanted are dropped later.
        self.fps = min(math.ceil(settings.fps or SENSOR_FPS), max(1, round(self._mode.fps)))
        self.rotation = settings.rotation
        width, height = (side & ~1 for side in settings.size or self._mode[:2])
        check_frame_size(width, height)
        self._size = (height, width) if self.rotation % 180 else (width, height)
        self._pipe, outlet = os.pipe()
        with contextlib.suppress(OSError):  # fewer wake-ups, where the system allows it
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
        self._child = _launch(self._pipeline(outlet), outlet)
        os.close(outlet)
        self._said: deque[str] = deque(maxlen=50)
        self._listener = Worker("gstreamer", lambda: self._said.extend(self._child.stdout or ()))
        self._listener.start()

    def __iter__(self) -> Iterator[Frame]:
        width, height = self._size
        strides = (width + 3) & ~3, (width // 2 + 3) & ~3  # GStreamer pads rows to four bytes
        pool = BufferPool(height * sum(strides))
        start = None
        while True:
            data = pool.take()
            self._fill(data)
            now = time.monotonic()
            start = start or now
            luma, chroma = split_i420(data, width, height, *strides)
            yield Frame(luma, now - start, chroma, limited_range=True)

    def close(self) -> None:
        os.close(self._pipe)  # the child then fails to write, and ends its Argus session in good order
        try:
            self._child.wait(1 + min(1, 1 / self.fps))
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._listener.join(1)
        if self._child.stdout and not self._listener.is_alive():
            self._child.stdout.close()

    def in_force(self) -> dict[str, object]:
        asked = self._settings.model_dump(include={"max_exposure_ms", "gain", "denoise"}, exclude_none=True)
        return {"sensor_mode": self._number} | asked

    def _list_modes(self) -> list[_Mode]:
        """Argus lists the sensor's modes as a capture starts."""
        with _launch([*self._camera, "num-buffers=1", "!", "fakesink"]) as child:
            try:
                said = child.communicate(timeout=self._settings.timeout_s)[0]
            except subprocess.TimeoutExpired:
                child.kill()
                raise SourceError("Argus does not answer: restart nvargus-daemon") from None
        if modes := [_Mode(int(w), int(h), *map(float, rest)) for w, h, *rest in _MODE.findall(said)]:
            return modes
        raise SourceError(_complaint(said.splitlines()))

    def _pipeline(self, outlet: int) -> list[str]:
        settings, mode = self._settings, self._mode
        camera = [*self._camera, f"sensor-mode={self._number}", f"tnr-mode={_TNR_MODE[settings.denoise]}"]
        if settings.max_exposure_ms:
            shortest_ns = max(mode.shortest_ns, _SHORTEST_EXPOSURE_NS)
            longest_ns = min(max(settings.max_exposure_ms * 1e6, shortest_ns), mode.longest_ns)
            camera.append(f"exposuretimerange={shortest_ns:.0f} {longest_ns:.0f}")
        if settings.gain:
            camera += [f"gainrange={settings.gain:g} {settings.gain:g}", "ispdigitalgainrange=1 1"]
        sensed = f"width={mode.width},height={mode.height},framerate={self.fps}/1"
        # The default is the nearest neighbour, which can skip a target of a few pixels. The same size needs no filter.
        scaling = ["interpolation-method=10-Tap"] if sorted(self._size) != sorted(mode[:2]) else []
        return [
            *camera,
            *("!", f"video/x-raw(memory:NVMM),{sensed}"),
            *("!", "nvvidconv", f"flip-method={_FLIP_METHOD[self.rotation]}", *scaling),
            *("!", "video/x-raw,format=I420,width={},height={}".format(*self._size)),
            *("!", "fdsink", f"fd={outlet}", "sync=false"),
        ]

    def _fill(self, data: Pixels) -> None:
        rest = data.data
        while rest:
            if not select.select([self._pipe], [], [], self._settings.timeout_s + 1 / self.fps)[0]:
                raise SourceError("the camera stalled: check its cable, or restart nvargus-daemon")
            if (count := os.readv(self._pipe, [rest])) == 0:
                self._listener.join(1)
                raise SourceError(_complaint(list(self._said)))
            rest = rest[count:]


def _launch(pipeline: list[str], *keep_open: int) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [_LAUNCH, "-q", *pipeline],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=keep_open,
        env=os.environ | {"LC_ALL": "C"},  # Argus prints its numbers in the locale's form
        errors="replace",
    )


def _complaint(lines: list[str]) -> str:
    error = next(
        (line.strip() for line in lines if re.search("error|erroneous", line, re.IGNORECASE)), "no error given"
    )
    return f"GStreamer ended: {error[:200]}"
