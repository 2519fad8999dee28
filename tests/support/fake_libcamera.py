"""A stand-in for libcamera and the kernel's buffer heap, over which the real picamera2 runs.

It has the habits that trip up libcamera's users: padded rows, withheld start-up frames, and controls that act late.
"""

import enum
import errno
import mmap
import os
import queue
import sys
import threading
from collections import namedtuple
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

Y, U, V = 120, 90, 200
FASTEST_FPS = {(320, 240): 120.0, (650, 490): 14.35}
START_UP_FRAMES = 8
HEAP_BYTES = 10 << 20

StreamRole = enum.Enum("StreamRole", "StillCapture Raw VideoRecording Viewfinder")
ControlType = enum.Enum("ControlType", "Number Rectangle Size")
Orientation = enum.Enum("Orientation", [f"Rotate{a}{mirror}" for a in (0, 90, 180, 270) for mirror in ("", "Mirror")])
FrameMetadata = SimpleNamespace(Status=enum.Enum("Status", "Success Startup"))
PixelFormat = str
SensorConfiguration = SimpleNamespace
ControlId = namedtuple("ControlId", "name type", defaults=[ControlType.Number])
ControlInfo = namedtuple("ControlInfo", "min max default", defaults=[None])

controls = SimpleNamespace(
    **{name + mode: ControlId(name + mode) for name in ("ExposureTime", "AnalogueGain") for mode in ("", "Mode")},
    AfModeEnum=SimpleNamespace(Manual="Manual", Continuous="Continuous"),
    draft=SimpleNamespace(
        NoiseReductionModeEnum=SimpleNamespace(**{name: name for name in ("Off", "Minimal", "Fast", "HighQuality")})
    ),
)


@dataclass
class Size:
    width: int
    height: int


@dataclass
class Rectangle:
    x: int
    y: int
    width: int
    height: int


class _Value:
    def __str__(self):  # which picamera2 makes its repr
        return str(vars(self))


class Transform(_Value):
    def __init__(self, other=None, hflip=False, vflip=False, transpose=False):
        vars(self).update(vars(other) if other else {"hflip": hflip, "vflip": vflip, "transpose": transpose})


class ColorSpace(_Value):
    YcbcrEncoding = SimpleNamespace(Null=None)
    Range = SimpleNamespace(Full="full")

    def __init__(self, other=None, name=None, span="limited"):
        own = {"primaries": name, "transferFunction": name, "ycbcrEncoding": name, "range": span}
        vars(self).update(vars(other) if other else own)

    Sycc = classmethod(lambda cls: cls(name="sYCC", span="full"))
    Raw = classmethod(lambda cls: cls(name="raw", span="full"))
    Smpte170m = classmethod(lambda cls: cls(name="SMPTE 170M"))
    Rec709 = classmethod(lambda cls: cls(name="Rec. 709"))


_libcamera = SimpleNamespace(Transform=Transform, ColorSpace=ColorSpace)


class FrameBuffer:
    Plane = SimpleNamespace

    def __init__(self, planes):
        self.planes, self.metadata = planes, SimpleNamespace(status=None)


class _Stream:
    formats = SimpleNamespace(pixel_formats=["SRGGB10"], sizes=lambda _: [Size(*size) for size in FASTEST_FPS])

    @property
    def stream(self):
        return self


class CameraConfiguration(list):
    Status = enum.Enum("Status", "Valid Adjusted Invalid")
    at = list.__getitem__

    def validate(self):
        for stream in self:
            is_yuv = stream.pixel_format == "YUV420"
            stream.stride = -(-stream.size.width * (1 if is_yuv else 2) // 64) * 64
            stream.frame_size = stream.stride * stream.size.height * (3 if is_yuv else 2) // 2
        return self.Status.Valid


@dataclass
class Request:
    Status = enum.Enum("Status", "Complete")
    status = Status.Complete

    cookie: int
    buffers: dict = field(default_factory=dict)
    controls: dict = field(default_factory=dict)

    def add_buffer(self, stream, buffer):
        self.buffers[stream] = buffer

    def set_control(self, control, value):
        self.controls[control] = value

    def reuse(self):
        self.controls = {}
        _paint(self, 0, 0, 0)  # whoever still reads the buffer sees that


class Camera:
    """Tests steer it by its public attributes. Its clock runs `speed` times as fast as the real one."""

    id = "/base/soc/i2c0mux/i2c@1/imx708@1a"

    def __init__(self, manager, lens):
        self.lux, self.speed, self.stalled, self.acquired = 1000.0, 20, False, False
        self.config, self.in_force = None, {}
        self.properties = {ControlId("Model"): "imx708", ControlId("ColorFilterArrangement"): 0}
        self._manager, self._lens, self._mode = manager, lens, max(FASTEST_FPS)

    @property
    def controls(self):
        whole = Rectangle(0, 0, *self._mode)
        return {ControlId(name): ControlInfo(0, 10) for name in ("NoiseReductionMode", *self._lens)} | {
            ControlId("FrameDurationLimits"): ControlInfo(round(1e6 / FASTEST_FPS[self._mode]), 10**8),
            ControlId("ScalerCrop", ControlType.Rectangle): ControlInfo(whole, whole, whole),
            controls.ExposureTime: ControlInfo(26, 10**8, 20000),
            controls.AnalogueGain: ControlInfo(1.0, 16.0, 1.0),
        }

    def acquire(self):
        if self.acquired:
            raise RuntimeError("Failed to acquire camera: Device or resource busy")
        self.acquired = True

    def release(self):
        self.acquired = False

    def generate_configuration(self, roles):
        return CameraConfiguration(_Stream() for _ in roles)

    def configure(self, config):
        self.config, self._mode = config, config.sensor_config.output_size.to_tuple()

    create_request = staticmethod(Request)

    def queue_request(self, request):
        self._queued.put(request)

    def start(self, first_controls):
        self.in_force = {control.name: value for control, value in first_controls.items()}
        self._queued, self._stopping = queue.SimpleQueue(), threading.Event()
        self._sensor = threading.Thread(target=self._run, daemon=True)
        self._sensor.start()

    def stop(self):
        self._stopping.set()
        self._sensor.join()

    def _run(self):
        time_ns, frames, late_controls = 5 * 10**12, 0, [{}, {}]
        while not self._stopping.wait((frame_us := self.in_force["FrameDurationLimits"][0]) / 1e6 / self.speed):
            time_ns += 1000 * frame_us
            if self.stalled or self._queued.empty():
                continue
            request, frames = self._queued.get(), frames + 1
            facts = {"SensorTimestamp": time_ns, "FrameDuration": frame_us} | self._exposure()
            request.metadata = {ControlId(name): value for name, value in facts.items()}
            for buffer in request.buffers.values():
                buffer.metadata.status = FrameMetadata.Status["Success" if frames > START_UP_FRAMES else "Startup"]
            _paint(request, Y, U, V)
            late_controls.append({control.name: value for control, value in request.controls.items()})
            self.in_force |= late_controls.pop(0)
            self._manager.complete(request)

    def _exposure(self):
        asked, needed_us = self.in_force, 5e6 / self.lux
        exposure_us = asked["ExposureTime"] if asked.get("ExposureTimeMode") else int(min(needed_us, 66666))
        gain = asked["AnalogueGain"] if asked.get("AnalogueGainMode") else max(1.0, needed_us / exposure_us)
        focus = {name: asked[name] for name in ["LensPosition"] if name in asked}
        return {"ExposureTime": exposure_us, "AnalogueGain": gain, "Lux": self.lux} | focus


def _paint(request, y, u, v):
    stream, buffer = next(iter(request.buffers.items()))
    (width, height), stride = stream.size.to_tuple(), stream.stride
    picture = np.full(stream.frame_size, 255, np.uint8)
    picture[: height * stride].reshape(height, stride)[:, :width] = y
    picture[height * stride :].reshape(2, height // 2, stride // 2)[..., : width // 2] = [[[u]], [[v]]]
    with mmap.mmap(buffer.planes[0].fd, stream.frame_size) as memory:
        memory[:] = picture.tobytes()


class CameraManager:
    def __init__(self):
        self.cameras, self._ready, self._lock = [], [], threading.Lock()
        self.event_fd = os.eventfd(0)

    @staticmethod
    def singleton():
        return _MANAGER

    def complete(self, request):
        with self._lock:
            self._ready.append(request)
            os.eventfd_write(self.event_fd, 1)

    def get_ready_requests(self):
        with self._lock:
            ready, self._ready = self._ready, []
            if ready:
                os.eventfd_read(self.event_fd)
        return ready


_MANAGER = CameraManager()


class _Heap:
    def alloc(self, name, size):
        from picamera2.dma_heap import UniqueFD

        if size * int(name.rpartition("-")[2]) > HEAP_BYTES // 2:  # the name ends in the buffer's number
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
        descriptor = os.memfd_create(name)
        os.ftruncate(descriptor, size)
        return UniqueFD(descriptor)

    def close(self):
        pass


def attach_camera(lens=("AfMode", "LensPosition")):
    """Make the real picamera2 importable, with one new camera attached, and return that camera."""
    sys.modules["libcamera"] = sys.modules[__name__]
    for unused in ("kms", "prctl", "pidng", "pidng.camdefs", "pidng.core"):  # previews, ffmpeg's pipe and DNG files
        sys.modules.setdefault(unused, MagicMock())
    from picamera2.allocators import dmaallocator

    dmaallocator.DmaHeap, dmaallocator.fcntl = _Heap, SimpleNamespace(ioctl=lambda *_: 0)
    _MANAGER.cameras = [Camera(_MANAGER, lens)]
    return _MANAGER.cameras[0]
