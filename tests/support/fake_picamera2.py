"""A stand-in for picamera2 0.3 and libcamera, with the habits that trip up their users."""

import concurrent.futures
import contextlib
import sys
from types import SimpleNamespace

import numpy as np

Y, U, V = 120, 90, 200


class Picamera2:
    """Tests steer it through the instance in `opened`."""

    def __init__(self, number):
        if number:
            raise IndexError("list index out of range")
        self.opened.append(self)
        self.sensor_modes = [
            {"size": (320, 240), "bit_depth": 10, "fps": 120.0},
            {"size": (650, 490), "bit_depth": 10, "fps": 14.35},
        ]
        self.camera_controls = dict.fromkeys(["FrameDurationLimits", "NoiseReductionMode", *self.lens])
        self.camera_controls |= {"ExposureTime": (26, 10**8, 20000), "AnalogueGain": (1.0, 16.0, 1.0)}
        self.lux, self.skip, self.stalled = 1000.0, 0, False
        self.lent, self.time_ns, self.queued_job, self.running, self.closed = 0, 5 * 10**12, False, False, False
        self.controls, self.pending = {}, []

    def create_video_configuration(self, main, *, buffer_count=6, controls=None, **rest):
        if set(main) - {"format", "size"} or set(rest) - {"sensor", "transform", "colour_space", "queue", "raw"}:
            raise ValueError("bad key")
        main = {"format": "XBGR8888", "size": (1280, 720)} | main
        main["size"] = tuple(side & ~1 for side in main["size"])
        controls = {"NoiseReductionMode": "Fast", "FrameDurationLimits": (33333, 33333)} | (controls or {})
        return {"main": main, "buffer_count": buffer_count, "controls": controls} | rest

    def configure(self, config):
        if config["buffer_count"] > 8:
            raise OSError(12, "Cannot allocate memory")
        if unknown := set(config["controls"]) - set(self.camera_controls):
            raise RuntimeError(f"Control {unknown} is not advertised by libcamera")
        assert config["main"]["format"] == "YUV420"
        self.config = config | {"main": config["main"] | {"stride": -(-config["main"]["size"][0] // 64) * 64}}
        self.controls = dict(config["controls"])

    def camera_configuration(self):
        return self.config

    def set_controls(self, controls):
        self.pending = [{}, {}, controls]  # they act some frames later

    def capture_request(self, wait):
        assert self.running
        if self.stalled or self.lent == self.config["buffer_count"]:
            self.queued_job = True
            raise concurrent.futures.TimeoutError
        self.controls |= self.pending.pop(0) if self.pending else {}
        self.time_ns += (1 + self.skip) * self.controls["FrameDurationLimits"][0] * 1000
        self.skip = 0
        return Request(self)

    def cancel_all_and_flush(self):
        self.queued_job = False

    def start(self):
        self.running = True

    def stop(self):
        assert not self.queued_job, "stop() would wait for ever behind the capture"
        self.running = False

    def close(self):
        self.closed = True


class Request:
    def __init__(self, camera):
        self.camera, self.released = camera, False
        camera.lent += 1
        (width, height), stride = camera.config["main"]["size"], camera.config["main"]["stride"]
        self.buffer = np.random.default_rng(0).integers(0, 256, (height * 3 // 2, stride), np.uint8)
        self.buffer[:height, :width] = Y
        chroma = self.buffer[height:].reshape(2, height // 2, stride // 2)
        chroma[0, :, : width // 2], chroma[1, :, : width // 2] = U, V

    def get_metadata(self):
        assert not self.released
        controls, needed_us = self.camera.controls, 5e6 / self.camera.lux
        exposure = controls.get("ExposureTime") or int(min(needed_us, 66666))
        return {
            "SensorTimestamp": self.camera.time_ns,
            "FrameDuration": controls["FrameDurationLimits"][0],
            "ExposureTime": exposure,
            "AnalogueGain": controls.get("AnalogueGain") or max(1.0, needed_us / exposure),
            "Lux": self.camera.lux,
        } | {name: controls[name] for name in ["LensPosition"] if name in controls}

    def release(self):
        if self.released:
            raise RuntimeError("CompletedRequest: lock now has negative ref_count")
        self.released = True
        self.camera.lent -= 1
        self.buffer[:] = 0


def install(monkeypatch, lens=("AfMode", "LensPosition")):
    """Make the stand-in importable, and return the list of cameras that get opened."""

    def enum(*names):
        return SimpleNamespace(**{name: name for name in names})

    def mapped(request, stream, write):
        return contextlib.nullcontext(SimpleNamespace(array=request.buffer))

    camera = type("Picamera2", (Picamera2,), {"opened": [], "lens": lens})
    draft = SimpleNamespace(NoiseReductionModeEnum=enum("Off", "Fast", "HighQuality"))
    controls = SimpleNamespace(AfModeEnum=enum("Manual", "Continuous"), draft=draft)
    libcamera = SimpleNamespace(controls=controls, Transform=dict, ColorSpace=SimpleNamespace(Sycc=lambda: "sYCC"))
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=camera, MappedArray=mapped))
    monkeypatch.setitem(sys.modules, "libcamera", libcamera)
    return camera.opened
