"""A few figures that sum up a frame. They come from a sample, so they cost the same at any frame size."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from farwatch.edge.frame import Frame, Pixels

Plane = NDArray[np.float32]

_SAMPLE, _THUMBNAIL = (256, 192), (64, 48)
_TILES_ACROSS, _TILES_DOWN = 8, 6
_PATCH_PX = 48


@dataclass(frozen=True, slots=True, eq=False)
class FrameSummary:
    """Amounts are in grey levels."""

    sample: Pixels
    """Single pixels, spread evenly."""
    brightness: float
    burnt_share: float
    layout: Plane
    """A thumbnail without its smooth shading, so that it shows where things are and not how they are lit."""
    patches: Plane
    """One row for each of some patches spread evenly: its texture at a scale of a few pixels."""
    details: Plane
    """The contrast of each patch."""

    @classmethod
    def at(cls, frame: Frame) -> "FrameSummary":
        sample = _luma(frame, _spread(frame.height, _SAMPLE[1], 1), _spread(frame.width, _SAMPLE[0], 1))
        thumbnail = cv2.resize(sample.astype(np.float32), _THUMBNAIL, interpolation=cv2.INTER_AREA)
        layout = _band(thumbnail, 0.8, 3.0)
        burnt_share = np.count_nonzero(sample >= 248) / sample.size
        patches = _patches(frame)
        return cls(sample, float(thumbnail.mean()), burnt_share, layout, patches, patches.std(axis=1))

    def changed_share(self, other: "FrameSummary") -> float:
        """The share of the view's tiles in which any pixel differs."""
        changed = (self.sample != other.sample).reshape(_TILES_DOWN, -1, _TILES_ACROSS, _SAMPLE[0] // _TILES_ACROSS)
        return float(changed.any(axis=(1, 3)).mean())

    def stillness(self, other: "FrameSummary") -> Plane:
        """For each patch, about 1 if its texture has stayed in place, and about 0 for waves or leaves."""
        shared = (self.patches * other.patches).mean(axis=1)
        return np.asarray(shared / (self.details * other.details + 0.01), np.float32).clip(-1, 1)


def landmarks(layout: Plane) -> Plane:
    """Leave out the horizon, which looks the same after a pan, and let no one bright thing outweigh the rest."""
    marks = layout - layout.mean(axis=1, keepdims=True)
    return np.asarray(np.tanh(marks / (np.quantile(np.abs(marks), 0.7) + 0.5)), np.float32)


def likeness(layout: Plane, other: Plane) -> float:
    """Correlation, up to 1. Infrared swaps light and dark in places, so edges count whichever way they go."""
    return max(_correlation(layout, other), _correlation(_edges(layout), _edges(other)))


def shift(layout: Plane, other: Plane) -> float:
    """How far the whole view has slid, as a share of its width. It is 0 if no one shift fits."""
    window = cv2.createHanningWindow(_THUMBNAIL, cv2.CV_32F)
    (across, down), fit = cv2.phaseCorrelate(layout * window, other * window)
    return abs(complex(across, down)) / _THUMBNAIL[0] if fit > 0.5 else 0.0


def _patches(frame: Frame) -> Plane:
    rows, columns = _spread(frame.height, _TILES_DOWN, _PATCH_PX), _spread(frame.width, _TILES_ACROSS, _PATCH_PX)
    # Halving first leaves little of the sensor's noise, which a blurred lens would not remove.
    halved = cv2.resize(_luma(frame, rows, columns).astype(np.float32), None, fx=0.5, fy=0.5)
    side = _PATCH_PX // 2
    patches = _band(halved, 0.7, 1.2).reshape(_TILES_DOWN, side, _TILES_ACROSS, side)[:, 4:-4, :, 4:-4]
    return patches.swapaxes(1, 2).reshape(_TILES_DOWN * _TILES_ACROSS, -1)


def _spread(length: int, runs: int, run_px: int) -> NDArray[np.intp]:
    """Indices of evenly spaced runs of pixels."""
    starts = ((np.arange(runs) + 0.5) * (length - run_px + 1) / runs).astype(np.intp)
    return (starts[:, None] + np.arange(run_px)).ravel()


def _luma(frame: Frame, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Pixels:
    return replace(frame, pixels=frame.pixels[rows].take(columns, axis=1), chroma=None).grey()


def _band(picture: cv2.typing.MatLike, fine: float, coarse: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), fine) - cv2.GaussianBlur(picture, (0, 0), coarse), np.float32)


def _edges(layout: Plane) -> Plane:
    slopes = cv2.magnitude(cv2.Sobel(layout, -1, 1, 0), cv2.Sobel(layout, -1, 0, 1))
    return _band(slopes, 0.5, 4.0)


def _correlation(first: Plane, second: Plane) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
