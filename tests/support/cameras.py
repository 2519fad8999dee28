"""Cameras for tests: a real RTSP server, real GStreamer posing as a Jetson, and JPEGs for the MJPEG server."""

import contextlib
import itertools
import os
import subprocess
import sys
import threading
import time

import av
import cv2
import numpy as np

from farwatch.edge.config.source import SourceSettings
from farwatch.edge.sources import open_source
from farwatch.edge.sources.capture import Capture
from farwatch.tools.bench.loopback import HOST, free_port, wait_for_port
from support import needs


def opened(url, **settings):
    return open_source(SourceSettings(url=str(url), **settings))


def take(frames, count):
    return list(itertools.islice(frames, count))


def jpeg(picture):
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def paced(items, fps):
    for item in items:
        yield item
        time.sleep(1 / fps)


def shorten_timeout(source, timeout_s):
    """Of a camera that is open, since opening can take seconds on a busy machine."""
    camera = source._source
    camera._settings = camera._settings.model_copy(update={"timeout_s": timeout_s})


def play_in_step(monkeypatch, patience_s=30, is_held=lambda frame: False):
    """A live source drops no frame unless it has waited that long, and keeps one back for as long as it is held."""
    offer = Capture._offer

    def offer_in_step(capture, frame, fps):
        while is_held(frame) and not capture._stopping.wait(0.01):
            pass
        with capture._changed:
            capture._changed.wait_for(lambda: capture._waiting is None, patience_s)
        offer(capture, frame, fps)

    monkeypatch.setattr(Capture, "_offer", offer_in_step)


@contextlib.contextmanager
def mediamtx(folder, password):
    """Yield the URL of a stream that anyone may publish, and that only `viewer` may read."""
    program = needs.program("mediamtx", "micromamba install -c conda-forge mediamtx")
    port = free_port()
    (folder / "mediamtx.yml").write_text(
        f"logLevel: error\nrtspAddress: {HOST}:{port}\nrtspTransports: [tcp]\n"
        "rtmp: false\nhls: false\nwebrtc: false\nsrt: false\npaths: {all_others: }\nauthInternalUsers:\n"
        "- {user: any, permissions: [{action: publish}]}\n"
        f"- {{user: viewer, pass: '{password}', permissions: [{{action: read}}]}}\n"
    )
    with subprocess.Popen([program, folder / "mediamtx.yml"], cwd=folder) as server:
        try:
            wait_for_port(port, server)
            yield f"rtsp://{HOST}:{port}/cam"
        finally:
            server.terminate()


@contextlib.contextmanager
def publishing(url, width, height, fps=30, true_fps=None, pictures=None):
    """Send H.264 to an RTSP server, stamped at `fps`: these grey pictures over and over, or a flat one."""
    pictures = itertools.cycle(pictures or [np.full((height, width), 100, np.uint8)])
    stopping = threading.Event()

    def publish():
        with av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as container:
            options = {"tune": "zerolatency", "g": "5", "crf": "15"}
            stream = container.add_stream("libx264", rate=fps, width=width, height=height, options=options)
            while not stopping.wait(1 / (true_fps or fps)):
                picture = av.VideoFrame.from_ndarray(next(pictures), "gray")
                container.mux(stream.encode(picture))

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


_JETSON = """#!{python} -S
import os, sys
words = sys.argv[1:]
with open({log!r}, "a") as log:
    print(words, file=log)
if "sensor-id=0" not in words:
    sys.exit("Error generated. gstnvarguscamerasrc.cpp, execute:751 Invalid camera device specified")
print("GST_ARGUS: Available Sensor modes :")
for width, height in {modes}:
    print(f"GST_ARGUS: {{width}} x {{height}} FR = 29.999999 fps Duration = 33333334 ; "
          "Analog Gain range min 1.000000, max 10.625000; Exposure Range min 13000, max 683709000;", flush=True)
swaps = {{"nvarguscamerasrc": ["videotestsrc", "is-live=true", "pattern=red"], "nvvidconv": ["videoscale"]}}
nvidia = ("sensor-", "tnr-mode=", "exposuretimerange=", "gainrange=", "ispdigitalgainrange=", "flip-method=")
nvidia += ("interpolation-method=",)
words = [word.replace("(memory:NVMM)", ",colorimetry=bt601") for word in words if not word.startswith(nvidia)]
os.execv({real!r}, ["gst-launch-1.0", *(new for word in words for new in swaps.get(word, [word]))])
"""


def jetson_path(folder, modes=((320, 240), (642, 482))):
    """A PATH whose gst-launch-1.0 logs its arguments, and runs them with videotestsrc in place of NVIDIA's elements."""
    real = needs.program("gst-launch-1.0", "apt-get install gstreamer1.0-tools gstreamer1.0-plugins-base")
    launcher = folder / "gst-launch-1.0"
    launcher.write_text(_JETSON.format(python=sys.executable, log=str(folder / "gst.log"), modes=modes, real=real))
    launcher.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
