"""What a camera does to a picture once the light has reached it."""

import math
from fractions import Fraction

import av
import cv2
import numpy as np

from farwatch.edge.frame import Pixels
from farwatch.tools.synthetic.ground import log_uniform
from farwatch.tools.synthetic.nuisances import Effect

_PALETTES = cv2.COLORMAP_JET, cv2.COLORMAP_TURBO, cv2.COLORMAP_INFERNO, cv2.COLORMAP_HOT


def softness(blur_px: float) -> Effect:
    return lambda picture, _: np.asarray(cv2.GaussianBlur(picture, (0, 0), blur_px), np.uint8)


def drifting_exposure(random: np.random.Generator, seconds: float) -> Effect:
    depth, period_s, phase = random.uniform(0.03, 0.2), random.uniform(0.7, 4) * seconds, random.uniform(0, math.tau)

    def effect(picture: Pixels, time: float) -> Pixels:
        gain = 1 + depth * math.sin(math.tau * time / period_s + phase)
        return np.asarray(cv2.convertScaleAbs(picture, alpha=gain), np.uint8)

    return effect


def relighting(random: np.random.Generator, seconds: float) -> Effect:
    """All greys change within moments, and not all alike: a floodlight, a filter, or a palette that is rescaled."""
    greys, onset_s = np.arange(256.0), random.uniform(0, 0.6) * seconds
    changed = 255 * (greys / 255) ** log_uniform(random, 0.5, 2) * log_uniform(random, 0.5, 1.6)
    if random.random() < 0.4:
        changed += random.uniform(20, 70) * np.sin(greys / random.uniform(12, 50) + random.uniform(0, math.tau))
    rise_s, stay_s = log_uniform(random, 0.005, 0.15) * seconds, random.uniform(0.2, 1.5) * seconds

    def effect(picture: Pixels, time: float) -> Pixels:
        share = np.interp(time - onset_s, (0, rise_s, stay_s, stay_s + rise_s), (0, 1, 1, 0))
        return np.asarray(cv2.LUT(picture, (greys + share * (changed - greys)).clip(0, 255).astype(np.uint8)), np.uint8)

    return effect


def thermal_range(random: np.random.Generator) -> Effect:
    """Each frame is stretched from its coldest pixel to its warmest, and may get false colours."""
    greys = np.arange(256, dtype=np.uint8)[None]
    colours = cv2.applyColorMap(greys, int(random.choice(_PALETTES)))
    lumas = cv2.cvtColor(colours, cv2.COLOR_BGR2GRAY) if random.random() < 0.6 else greys

    def effect(picture: Pixels, _time: float) -> Pixels:
        coldest, warmest = float(picture.min()), float(picture.max())
        gain = 255 / max(warmest - coldest, 40)
        return np.asarray(cv2.LUT(cv2.convertScaleAbs(picture, alpha=gain, beta=-gain * coldest), lumas), np.uint8)

    return effect


def compression(width: int, height: int, random: np.random.Generator) -> Effect:
    """A real encoder. A starved one goes stale, and snaps sharp at each keyframe."""
    is_starved = random.random() < 0.35
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "gray"
    encoder.time_base, encoder.gop_size = 1 / Fraction(25), int(random.integers(15, 50))
    quantiser, sharpening = (random.integers(32, 40), 3) if is_starved else (random.integers(20, 34), 1.4)
    encoder.options = {"qp": str(quantiser), "preset": "ultrafast", "tune": "zerolatency", "deblock": "0:0"}
    encoder.options["x264-params"] = f"ipratio={sharpening}"
    encoder.thread_count = decoder.thread_count = 1

    def effect(picture: Pixels, _time: float) -> Pixels:
        (packet,) = encoder.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "gray"))
        (plane, *_) = decoder.decode(packet)[0].planes
        return np.array(np.asarray(plane).reshape(-1, plane.line_size)[:height, :width], np.uint8)

    return effect
