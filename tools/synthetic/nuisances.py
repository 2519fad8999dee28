"""What makes motion detectors cry wolf, as seeded effects over any footage."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Pixels
from farwatch.tools.synthetic.ground import add_noise, smooth_field

Effect = Callable[[Pixels, float], Pixels]
"""Takes every BGR picture in turn, with the seconds since the nuisance began. These are negative before it."""


@dataclass(frozen=True)
class Episode:
    """One spell of a nuisance, over footage of this size and rate."""

    width: int
    height: int
    fps: float
    seconds: float
    """How long the nuisance lasts."""
    random: np.random.Generator

    def is_on(self, time: float) -> bool:
        return 0 <= time < self.seconds

    def fade(self, time: float) -> float:
        """From 0 to 1 in the first half second, and back in the last."""
        return min(max(2 * min(time, self.seconds - time), 0), 1)

    def scattered(self, count: int) -> NDArray[np.complex128]:
        return self.random.uniform(0, self.width, count) + 1j * self.random.uniform(0, self.height, count)

    def spot(self, centre: complex, spread: complex) -> NDArray[np.float32]:
        """A Gaussian of height 1."""
        across = np.exp(-(((np.arange(self.width) - centre.real) / spread.real) ** 2) / 2)
        down = np.exp(-(((np.arange(self.height) - centre.imag) / spread.imag) ** 2) / 2)
        return np.outer(down.astype(np.float32), across.astype(np.float32))


def exposure_step(episode: Episode) -> Effect:
    gain = episode.random.choice([0.6, 1.5])
    return lambda picture, time: _exposed(picture, gain) if episode.is_on(time) else picture


def exposure_hunting(episode: Episode) -> Effect:
    period = episode.random.uniform(1.2, 3)
    return lambda picture, time: _exposed(picture, 1 + 0.3 * episode.fade(time) * math.sin(math.tau * time / period))


def infrared(episode: Episode) -> Effect:
    """The filter passes over the sensor. Then there is no colour, foliage is pale and the lamp lights the middle."""
    lamp = 0.65 + 0.5 * episode.spot(
        complex(episode.width, episode.height) / 2, complex(episode.width, episode.height) / 3
    )

    def effect(picture: Pixels, time: float) -> Pixels:
        if 0 <= time < 0.1 or 0 <= time - episode.seconds < 0.1:
            return _exposed(picture, 0.3)
        if not episode.is_on(time):
            return picture
        grey = cv2.transform(picture, np.array([[-0.6, 1.3, 0.3]])).astype(np.float32) * lamp
        return np.dstack([add_noise(grey, 3, episode.random)] * 3)

    return effect


def cloud_shadows(episode: Episode) -> Effect:
    """They take 40% of the light, have edges about 25 pixels wide, and drift at 20 to 60 pixels a second."""
    speed = episode.random.uniform(20, 60)
    shape = episode.height, episode.width + math.ceil(speed * episode.seconds)
    clouds = (smooth_field(shape, 140, episode.random, stretch=1.5) > 0.2).astype(np.float32)
    shade = 0.4 * np.asarray(cv2.GaussianBlur(clouds, (0, 0), 10), np.float32)

    def effect(picture: Pixels, time: float) -> Pixels:
        if not episode.is_on(time):
            return picture
        return _lit(picture, 1 - episode.fade(time) * shade[:, round(speed * time) :][:, : episode.width])

    return effect


def headlights(episode: Episode) -> Effect:
    """A pool of light that doubles the brightness, and veils it a little, sweeps across the view."""
    row, spread = episode.random.uniform(0.4, 0.8) * episode.height, episode.random.uniform(16, 40) * (2 + 1j)

    def effect(picture: Pixels, time: float) -> Pixels:
        if not episode.is_on(time):
            return picture
        beam = episode.fade(time) * episode.spot(complex(episode.width * time / episode.seconds, row), spread)
        return _lit(picture, 1 + beam, 25 * beam)

    return effect


def shake(episode: Episode) -> Effect:
    """The mast swings by 3 pixels either way, and trembles."""
    hertz, phases = episode.random.uniform(0.7, 2.5, 2), episode.random.uniform(0, math.tau, 2)

    def effect(picture: Pixels, time: float) -> Pixels:
        if not episode.is_on(time):
            return picture
        x, y = 3 * np.sin(math.tau * hertz * time + phases) + episode.random.normal(0, 0.5, 2)
        move = np.array([[1, 0, x], [0, 1, y]])
        return np.asarray(cv2.warpAffine(picture, move, (episode.width, episode.height), borderMode=cv2.BORDER_REFLECT))

    return effect


def rain(episode: Episode) -> Effect:
    """Drops cross the view within a frame, so each frame has new streaks: 500 to a megapixel."""
    slant, count = complex(episode.random.uniform(-0.3, 0.3), 1), episode.width * episode.height // 2000

    def effect(picture: Pixels, time: float) -> Pixels:
        if not episode.is_on(time):
            return picture
        tops, lengths = episode.scattered(count), episode.random.uniform(8, 35, count)
        return _streaked(picture, tops, tops + slant * lengths, episode.random.uniform(0.15, 0.5, count), 1)

    return effect


def snow(episode: Episode) -> Effect:
    """Flakes fall slowly enough to be followed from frame to frame, the nearer ones faster: 250 to a megapixel."""
    count = episode.width * episode.height // 4000
    places, nearness = episode.scattered(count), episode.random.uniform(0.3, 1, count)
    velocities = 300 * nearness * (episode.random.uniform(-0.4, 0.4) + episode.random.normal(0, 0.08, count) + 1j)

    def effect(picture: Pixels, time: float) -> Pixels:
        if not episode.is_on(time):
            return picture
        tops = places + velocities * time
        tops = tops.real % episode.width + 1j * (tops.imag % episode.height)
        return _streaked(picture, tops, tops + velocities / 60, 0.8 * nearness * episode.fade(time), 2)

    return effect


def insect(episode: Episode) -> Effect:
    """Far out of focus, dark by day or lit by the lamp, it crosses the view once a second and beats its wings."""
    rows = episode.random.uniform(0.1, 0.9, (math.ceil(episode.seconds), 2)) * episode.height
    spread, shade = episode.random.uniform(12, 25) * (1.3 + 1j), episode.random.choice([15, 250])

    def effect(picture: Pixels, time: float) -> Pixels:
        if not episode.is_on(time) or (way := time % 1 / 0.7) > 1:
            return picture
        row = np.interp(way, (0, 1), rows[int(time)]) + 20 * math.sin(9 * time)
        body = episode.random.uniform(0.6, 0.8) * episode.spot(complex(way * episode.width, row), spread)
        return _lit(picture, 1 - body, shade * body)

    return effect


def torn_frames(episode: Episode) -> Effect:
    """Twice a second the lower part is shifted, or is one row smeared downwards, as after a lost packet."""

    def effect(picture: Pixels, time: float) -> Pixels:
        if not (episode.is_on(time) and _is_due(episode, time, 0.5, frames=1)):
            return picture
        torn, row = picture.copy(), int(episode.random.uniform(0.2, 0.9) * episode.height)
        shifted = np.roll(picture[row:], episode.random.integers(8, 60), axis=1)
        torn[row:] = shifted if episode.random.random() < 0.5 else picture[row]
        return torn

    return effect


def grey_frames(episode: Episode) -> Effect:
    """A decoder that has lost its reference shows grey, here for two frames at a time."""
    return lambda picture, time: (
        np.full_like(picture, 128) if episode.is_on(time) and _is_due(episode, time, 1.5, frames=2) else picture
    )


def duplicated_frames(episode: Episode) -> Effect:
    """The picture sticks for a third of the time, and then jumps."""
    shown: deque[Pixels] = deque(maxlen=1)

    def effect(picture: Pixels, time: float) -> Pixels:
        if not (shown and episode.is_on(time) and _is_due(episode, time, 1, frames=max(1, round(episode.fps / 3)))):
            shown.append(picture)
        return shown[0]

    return effect


def keyframes(episode: Episode) -> Effect:
    """A real, starved H.264 encoder with a keyframe every two seconds, from the first frame on."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt = episode.width, episode.height, "yuv420p"
    encoder.time_base, encoder.gop_size = 1 / Fraction(round(episode.fps)), round(2 * episode.fps)
    encoder.options = {"qp": "34", "preset": "superfast", "tune": "zerolatency", "sc_threshold": "0"}
    encoder.thread_count = decoder.thread_count = 1

    def effect(picture: Pixels, _time: float) -> Pixels:
        (packet,) = encoder.encode(av.VideoFrame.from_ndarray(picture, "bgr24"))
        (decoded,) = decoder.decode(packet)
        return np.asarray(decoded.to_ndarray(format="bgr24"), np.uint8)

    return effect


def clock(episode: Episode) -> Effect:
    """Burned in from the first frame on. Every digit rolls over at midnight, a second after the nuisance begins."""
    scale = episode.random.uniform(0.45, 0.9)

    def effect(picture: Pixels, time: float) -> Pixels:
        minutes, seconds = divmod(math.floor(time - 1) % 86400, 60)
        text = f"{'12-31' if time < 1 else '01-01'} {minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        stamped = picture.copy()
        for place, character in enumerate(text):
            for shade, thickness in ((0, 4), (255, 2)):
                corner = 6 + round(20 * scale * place), 6 + round(24 * scale)
                cv2.putText(stamped, character, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (shade,) * 3, thickness)
        return stamped

    return effect


NUISANCES: dict[str, Callable[[Episode], Effect]] = {
    nuisance.__name__.replace("_", "-"): nuisance
    for nuisance in (
        *(exposure_step, exposure_hunting, infrared, cloud_shadows, headlights, shake, rain, snow, insect),
        *(torn_frames, grey_frames, duplicated_frames, keyframes, clock),
    )
}


def _exposed(picture: Pixels, gain: float) -> Pixels:
    return np.asarray(cv2.convertScaleAbs(picture, alpha=gain), np.uint8)


def _lit(picture: Pixels, gain: NDArray[np.floating], glow: NDArray[np.floating] | None = None) -> Pixels:
    channels = (channel * gain if glow is None else channel * gain + glow for channel in cv2.split(picture))
    return np.asarray(cv2.merge([cv2.convertScaleAbs(channel) for channel in channels]), np.uint8)


def _is_due(episode: Episode, time: float, period_s: float, frames: int) -> bool:
    return round(time * episode.fps) % max(round(period_s * episode.fps), 3 * frames) < frames


def _streaked(
    picture: Pixels,
    tops: NDArray[np.complex128],
    bottoms: NDArray[np.complex128],
    opacities: NDArray[np.float64],
    thickness: int,
) -> Pixels:
    veil = np.zeros(picture.shape[:2], np.uint8)
    for *ends, opacity in zip(tops, bottoms, opacities, strict=True):
        top, bottom = ((round(end.real), round(end.imag)) for end in ends)
        cv2.line(veil, top, bottom, (255 * opacity,), thickness, cv2.LINE_AA)
    return _lit(picture, 1 - veil / np.float32(255), veil * np.float32(0.95))
