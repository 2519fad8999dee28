"""A Raspberry Pi camera, through picamera2."""

import concurrent.futures
import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.frame import Frame, check_frame_size
from farwatch.edge.sources.base import SENSOR_FPS, BufferPool, Source, SourceError, choose_mode, split_i420

_DENOISE = {"off": "Off", "fast": "Fast", "high_quality": "HighQuality"}
_START_UP_FRAMES = 8  # libcamera withholds up to this many while exposure settles
_NO_BUFFERS = "cannot allocate the camera's buffers: lower source.buffers or source.size, or take a smaller sensor_mode"


class PiCamera(Source):
    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._metadata: dict[str, Any] = {}
        self._capped_at_lux: float | None = None
        try:
            import libcamera
            import picamera2
        except (ImportError, ValueError) as error:  # ValueError: apt's simplejpeg was built for numpy 1
            fix = "apt install python3-picamera2, and make farwatch's venv with --system-site-packages"
            if "dtype size changed" in str(error):
                fix = "pip install --ignore-installed --no-deps simplejpeg in farwatch's venv"
            raise SourceError(f"cannot load picamera2 ({error}): {fix}") from None
        self._mapped = picamera2.MappedArray
        self._camera = _open(picamera2.Picamera2, int(settings.url.rpartition("/")[2]))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._camera.close)
            try:
                self._start(libcamera)
            except (RuntimeError, OSError) as error:
                raise SourceError(_NO_BUFFERS if "allocate" in str(error) else f"camera set-up: {error}") from None
            on_failure.pop_all()

    def __iter__(self) -> Iterator[Frame]:
        pool = BufferPool(self._stride * self._size[1] * 3 // 2)
        first_ns = last_ns = None
        while True:
            data = pool.take()
            frames_s = (1 + _START_UP_FRAMES) / self._first_fps if first_ns is None else 1 / self.fps
            try:
                request = self._camera.capture_request(wait=self._settings.timeout_s + frames_s)
            except concurrent.futures.TimeoutError:
                raise SourceError("the camera stalled: check its ribbon cable") from None
            try:
                with self._mapped(request, "main", write=False) as mapped:
                    np.copyto(data.reshape(-1, self._stride), mapped.array)
                self._metadata = request.get_metadata()
            finally:
                request.release()
            now_ns = self._metadata["SensorTimestamp"]
            if first_ns is None or last_ns is None:
                first_ns = now_ns
                if self.fps != self._first_fps:
                    self._camera.set_controls(_frame_rate(self.fps))
            else:
                self.lost_frames += max(0, round((now_ns - last_ns) / 1e3 / self._metadata["FrameDuration"]) - 1)
            last_ns = now_ns
            self._cap_exposure()
            luma, chroma = split_i420(data, *self._size, self._stride, self._stride // 2)
            yield Frame(luma, (now_ns - first_ns) / 1e9, chroma)

    def close(self) -> None:
        self._camera.cancel_all_and_flush()  # a capture that timed out is still queued
        self._camera.stop()
        self._camera.close()

    def in_force(self) -> dict[str, object]:
        latest = self._metadata
        exposure_ms = latest["ExposureTime"] / 1e3 if latest else None
        moving = {"focus": latest.get("LensPosition"), "exposure_ms": exposure_ms, "gain": latest.get("AnalogueGain")}
        return self._fixed | {name: round(value, 2) for name, value in moving.items() if value is not None}

    def _start(self, libcamera: Any) -> None:
        settings, camera = self._settings, self._camera
        number = choose_mode([(*mode["size"], mode["bit_depth"]) for mode in camera.sensor_modes], settings.sensor_mode)
        mode = camera.sensor_modes[number]
        size = settings.size or mode["size"]
        check_frame_size(*size)
        self.fps = min(settings.fps or SENSOR_FPS, mode["fps"])
        self._first_fps = min(max(self.fps, SENSOR_FPS), mode["fps"])  # or a slow camera would take minutes to start
        self.rotation = 180 if settings.rotation == 180 else 0  # the sensor can flip, but not transpose
        camera.configure(
            camera.create_video_configuration(
                main={"format": "YUV420", "size": size},
                sensor={"output_size": mode["size"], "bit_depth": mode["bit_depth"]},
                transform=libcamera.Transform(hflip=bool(self.rotation), vflip=bool(self.rotation)),
                colour_space=libcamera.ColorSpace.Sycc(),  # full-range BT.601 keeps every level of luma
                buffer_count=settings.buffers,
                controls=self._controls(libcamera.controls),
            )
        )
        settled = camera.camera_configuration()
        self._size: tuple[int, int] = settled["main"]["size"]
        self._stride: int = settled["main"]["stride"]
        self._fixed: dict[str, object] = {
            "sensor_mode": number,
            "buffers": settled["buffer_count"],
            "denoise": settings.denoise,
        }
        camera.start()

    def _controls(self, known: Any) -> dict[str, object]:
        settings = self._settings
        controls: dict[str, object] = {
            **_frame_rate(self._first_fps),
            "NoiseReductionMode": getattr(known.draft.NoiseReductionModeEnum, _DENOISE[settings.denoise]),
        }
        if settings.focus == "auto":
            controls["AfMode"] = known.AfModeEnum.Continuous
        else:
            controls |= {"AfMode": known.AfModeEnum.Manual, "LensPosition": settings.focus}
        if settings.gain:
            controls["AnalogueGain"] = settings.gain
        return {name: value for name, value in controls.items() if name in self._camera.camera_controls}

    def _cap_exposure(self) -> None:
        """libcamera has no longest-exposure control. So hold the shutter at the limit while it is dark."""
        if self._settings.max_exposure_ms is None:
            return
        longest_us, lux = round(self._settings.max_exposure_ms * 1e3), self._metadata.get("Lux", 0.0)
        if self._capped_at_lux is None:
            if self._metadata["ExposureTime"] > longest_us:
                self._camera.set_controls({"ExposureTime": longest_us})
                self._capped_at_lux = lux
            return
        least_gain = self._settings.gain or self._camera.camera_controls["AnalogueGain"][0]
        if lux > 1.25 * self._capped_at_lux and self._metadata["AnalogueGain"] <= 1.05 * least_gain:
            self._camera.set_controls({"ExposureTime": 0})  # automatic again
            self._capped_at_lux = None


def _frame_rate(fps: float) -> dict[str, object]:
    return {"FrameDurationLimits": (round(1e6 / fps),) * 2}


def _open(camera_class: Any, number: int) -> Any:
    """A `Picamera2()` that fails leaves its pipe open, and sometimes the camera. So hold the object while it tries."""
    camera = camera_class.__new__(camera_class)
    try:
        camera.__init__(number)
    except (RuntimeError, IndexError, OSError) as error:
        with contextlib.suppress(AttributeError, KeyError):  # it is only partly built
            camera.close()
        if hasattr(camera, "notifymeread") and not camera.notifymeread.closed:
            camera.notifymeread.close()
            os.close(camera.notifyme_w)
        cause = error.__cause__ or error
        raise SourceError(f"cannot open the camera ({cause}): see `rpicam-hello --list-cameras`") from None
    return camera
