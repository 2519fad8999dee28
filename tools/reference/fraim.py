"""Bruce, Shi and Tsotsos's recurrent saliency: LGN bands, V1 energy, MT feedback and self-information."""

from collections import deque
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from farwatch.tools.reference.filters import L5, Image, blur, reduce
from farwatch.tools.reference.picture import FloatPicture

PERIODS = {"low": 16, "medium": 8, "high": 4}
"""In frames."""


def log_gabor(frequency: Image, centre: float, ratio: float) -> Image:
    return np.asarray(np.exp(-(np.log(np.maximum(abs(frequency), 1e-9) / centre) ** 2) / (2 * np.log(ratio) ** 2)))


@cache
def temporal_taps(speed: str) -> Image:
    """The causal filter of least delay with a log-Gabor magnitude, newest frame first, in whole 256ths."""
    if speed == "static":
        return np.ones(1)
    magnitude = np.maximum(log_gabor(np.fft.fftfreq(8192).astype(float), 1 / PERIODS[speed], 0.55), 0.01)
    causal_cepstrum = np.fft.ifft(np.log(magnitude)) * np.r_[1, np.full(4095, 2), 1, np.zeros(4095)]
    exact = 256 * np.fft.ifft(np.exp(np.fft.fft(causal_cepstrum))).real[: 2 * PERIODS[speed]]
    taps, remainders = np.divmod(exact - exact.mean(), 1)
    taps[np.argsort(-remainders)[: -int(taps.sum())]] += 1  # the largest remainders round up, to a sum of zero
    return np.asarray(taps / 256)


@cache
def spatial_taps() -> NDArray[np.complex128]:
    """Six 9×9 filters for a wavelength of 4 pixels. The real part is the even filter, the imaginary part the odd."""
    fy, fx = np.fft.fftfreq(65)[:, None], np.fft.fftfreq(65)
    f = np.hypot(fx, fy)
    lgn = (np.exp(-2 * np.pi**2 * 0.7**2 * f**2) - np.exp(-2 * np.pi**2 * 1.12**2 * f**2)) / 0.33357
    filters = []
    for theta in range(0, 180, 30):
        delta = (np.degrees(np.arctan2(fy, fx)) - theta + 180) % 360 - 180
        v1 = log_gabor(f, 0.25, 0.65) * np.exp(-(delta**2) / (2 * 25**2))
        taps = np.fft.fftshift(np.fft.ifft2(2 * lgn * v1))[28:37, 28:37]
        filters.append(taps - taps.mean())
    return np.array(filters)


def responses(band: Image) -> NDArray[np.complex128]:
    """Each orientation's response at the odd rows and columns."""
    windows = sliding_window_view(np.pad(band, (3, 5), "reflect"), (9, 9))[::2, ::2]
    taps = spatial_taps()
    even, odd = np.split(np.tensordot(np.concatenate([taps.real, taps.imag]), windows, ((1, 2), (2, 3))), 2)
    return np.asarray(even + 1j * odd)


def halve(image: Image) -> Image:
    padded = np.pad(image, [(0, side % 2) for side in image.shape], "edge")
    return (padded[::2, ::2] + padded[::2, 1::2] + padded[1::2, ::2] + padded[1::2, 1::2]) / 4


def enlarge(image: Image, shape: tuple[int, ...], times: int = 1) -> Image:
    """Double bilinearly, `times` over, ending at `shape`."""
    for left in reversed(range(times)):
        for axis, side in enumerate(shape):
            position = np.clip((np.arange(-(-side >> left)) - 0.5) / 2, 0, image.shape[axis] - 1)
            before, after = (image.take(whole(position).astype(int), axis) for whole in (np.floor, np.ceil))
            image = before + (after - before) * np.expand_dims(position % 1, 1 - axis)
    return image


def gain(motion: Image) -> Image:
    return np.asarray(0.1 + 0.9 * motion / max(1, motion.max()))


def information(energy: Image) -> Image:
    """-log2 p of each value, from a histogram of 256 bins in which a value is shared between its two nearest."""
    position = 255 * energy / max(4, energy.max())
    below, share = position.ravel().astype(int), position.ravel() % 1
    counts = np.bincount(below, 1 - share, 257) + np.bincount(below + 1, share, 257)
    return np.asarray(np.interp(position, np.arange(257), -np.log2((counts + 1) / (energy.size + 256))))


class Fraim:
    """`bands`, `responses`, `gains` and `saliency` hold the stages of the latest frame."""

    def __init__(self, spatial: bool, recurrent: bool, max_megapixels: float = 2.1, dorsal_level: int = 2) -> None:
        self._slow, self._fast = (["static"], ["static"]) if spatial else (["static", "low"], ["medium", "high"])
        self._recurrent, self._max_pixels, self._dorsal_level = recurrent, 1e6 * max_megapixels, dorsal_level
        self._past: deque[list[Image]] = deque(maxlen=32)
        self._frames = 0

    def update(self, picture: FloatPicture, interval: float) -> Image:
        """Return how far each cell's saliency exceeds its running mean."""
        self.saliency = self._saliency(picture.luma)
        if not self._frames:
            self._usual = self.saliency
        self._frames += 1
        excess = self.saliency - self._usual
        self._usual = self._usual + excess / min(self._frames, 64)
        return np.maximum(excess, 0)

    def _saliency(self, luma: Image) -> Image:
        first = 0
        while luma.size > self._max_pixels * 4**first and min(luma.shape) >= 128 * 2**first:
            first += 1
        self.cell_px = 2 << first
        ventral = [(first + level, speed) for level in (0, 1) for speed in self._slow]
        dorsal = [(first + self._dorsal_level + level, speed) for level in (0, 1) for speed in self._fast]

        coarsest, pyramid = dorsal[-1][0], [luma]
        while len(pyramid) <= coarsest:
            pyramid.append(reduce(pyramid[-1], L5))
        pyramid[:first] = [np.empty(0)] * first  # not worth keeping for 32 frames
        self._past.extendleft([pyramid] * (1 if self._past else 32))
        self.bands = {(level, speed): self._band(level, speed) for level, speed in ventral + dorsal}
        self.responses = {name: responses(band) for name, band in self.bands.items()}
        maps = {name: np.minimum(abs(response), 255) for name, response in self.responses.items()}

        if self._recurrent:
            pooled = [[e if level == coarsest else halve(e) for e in maps[level, speed]] for level, speed in dorsal]
            self.gains = gain(np.array([blur(mean, L5) for mean in np.mean(pooled, axis=0)]))
            maps = {name: maps[name] for name in ventral}
            for (level, _), energies in maps.items():
                energies *= [enlarge(one, energies.shape[1:], coarsest - level) for one in self.gains]

        shape = maps[ventral[0]].shape[1:]
        bits = [enlarge(np.mean([*map(information, maps[name])], axis=0), shape, name[0] - first) for name in maps]
        return blur(np.mean(bits, axis=0), L5)

    def _band(self, level: int, speed: str) -> Image:
        return np.asarray(sum(tap * past[level] for tap, past in zip(temporal_taps(speed), self._past, strict=False)))
