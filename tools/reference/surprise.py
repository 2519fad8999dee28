"""Voorhies, Elazary and Itti, "Neuromorphic Bayesian Surprise for Far-Range Event Detection"."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from farwatch.tools.reference import features, gamma
from farwatch.tools.reference.features import Pyramid, pyramid
from farwatch.tools.reference.filters import L9, Image
from farwatch.tools.reference.picture import FloatPicture

DECAY = 0.7
OFFSET = 5.0


def surprise(mean: ArrayLike, sample: ArrayLike) -> Image:
    """Bits gained from a Poisson sample by a decayed Gamma belief with this mean."""
    b = DECAY / (1 - DECAY)  # the rate settles at 1 / (1 - DECAY), and is then decayed
    a = b * np.asarray(mean)
    return np.asarray(np.maximum(gamma.divergence((a + sample, b + 1), (a, b)), 0) / np.log(2))


def ring_weights(offsets: Image) -> Image:
    """The weight of a neighbour at each pair of `offsets`, in cells, as in a map of 16×16."""
    squared = offsets[:, None] ** 2 + offsets**2
    weights = np.exp(-squared / (2 * 8**2)) - 1.5 * np.exp(-squared / (2 * 3**2))
    return np.where(weights > 0.01 * weights.max(), weights, 0)


def weighted_mean(sums: Image, counts: Image, weights: Image) -> Image:
    def convolve(images: Image) -> Image:
        padded = np.pad(images, [(0, 0)] * (images.ndim - 2) + [(len(weights) // 2,) * 2] * 2)
        return np.asarray(np.einsum("...ij,ij", sliding_window_view(padded, weights.shape, (-2, -1)), weights))

    total_weight = convolve(counts)
    plain_mean = sums.sum((-2, -1), keepdims=True) / counts.sum()
    return np.where(total_weight > 0, convolve(sums) / np.maximum(total_weight, 1e-300), plain_mean)


@lru_cache(maxsize=16)
def _blocks(size: int) -> tuple[Image, Image]:
    """Two matrices for one axis: which block of 4 a cell is in, and linear interpolation between block centres."""
    cells, blocks = np.arange(size), np.arange(-(-size // 4))
    member = (cells[:, None] // 4 == blocks).astype(np.float64)
    return member, np.maximum(1 - abs(np.clip((cells[:, None] - 1.5) / 4, 0, blocks[-1]) - blocks), 0)


def ring_of_blocks(maps: Image) -> Image:
    """The same ring over blocks of 4×4 cells, giving one mean for each block."""
    (row_of, _), (column_of, _) = map(_blocks, maps.shape[-2:])
    counts = np.outer(row_of.sum(0), column_of.sum(0))
    return weighted_mean(row_of.T @ maps @ column_of, counts, ring_weights(np.arange(-24.0, 25, 4)))


def block_ring(maps: Image) -> Image:
    """Those means interpolated for every cell, which is the spatial prior that the profiles use."""
    (_, between_rows), (_, between_columns) = map(_blocks, maps.shape[-2:])
    return between_rows @ ring_of_blocks(maps) @ between_columns.T


class Chain:
    """Five stages of temporal and spatial surprise. Each stage passes its updated mean on as the next one's sample."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.means = np.full((5, *shape), OFFSET)

    def update(self, samples: Image) -> Image:
        product = np.ones_like(samples)
        for mean in self.means:
            product *= surprise(mean, samples) + 0.1 * surprise(block_ring(samples), samples)
            mean += (1 - DECAY) * (samples - mean)
            samples = mean
        return np.asarray(product ** (1 / 15))


class Flicker:
    """`pyramids`, `maps` and `chain` hold the stages of the latest frame."""

    cell_px = 16

    def __init__(self) -> None:
        self._previous: FloatPicture | None = None

    def update(self, picture: FloatPicture, interval: float) -> Image:
        """Return the score of every cell."""
        self.pyramids = self._features(picture, self._previous or picture)
        self.maps = {
            name: np.array(features.centre_surround_maps(levels, rectify=name.startswith("orientation")))
            for name, levels in self.pyramids.items()
        }
        samples = np.minimum(np.concatenate(list(self.maps.values())) + OFFSET, 1024)
        if self._previous is None:
            self.chain = Chain(samples.shape)
        self._previous = picture
        return np.asarray(self.chain.update(samples).mean(axis=0))

    def _features(self, now: FloatPicture, before: FloatPicture) -> dict[str, Pyramid]:
        return {"flicker": pyramid(abs(now.luma - before.luma))}


class Surprise(Flicker):
    def _features(self, now: FloatPicture, before: FloatPicture) -> dict[str, Pyramid]:
        intensity = pyramid(now.luma)
        earlier = intensity if before is now else self.pyramids["intensity"]
        found = super()._features(now, before) | {"intensity": intensity}
        for name, (dx, dy) in features.DIRECTIONS.items():
            found[f"motion {name}"] = {k: features.motion(intensity[k], earlier[k], dx, dy) for k in intensity}
        if now.bgr is not None if before is now else "colour red-green" in self.pyramids:
            opponents = features.opponents(np.zeros((*now.luma.shape, 3)) if now.bgr is None else now.bgr)
            found["colour red-green"], found["colour blue-yellow"] = map(pyramid, opponents)
        smooth = pyramid(now.luma, L9)
        for degrees in (0, 45, 90, 135):
            found[f"orientation {degrees}"] = {k: features.orientation(smooth[k], degrees) for k in smooth}
        return found
