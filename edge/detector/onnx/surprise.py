"""The graph of `flicker` and `surprise`. Features are channels, and a centre's two surrounds are a batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from farwatch.edge.detector.onnx.graph import BATCH, CHANNELS, COLUMNS, ROWS, Graph, Tensor, join
from farwatch.edge.detector.surprise import feature_maps
from farwatch.edge.detector.surprise.feature_maps import FADE_DEPTH, LEVELS, MAP_LEVEL, FlickerMaps, Result
from farwatch.edge.frame import Frame
from farwatch.kernels.features import GABOR_RADIANS_PER_PIXEL, LEAST_MOTION_Q15, fade_of
from farwatch.kernels.fixed import ONE_Q15
from farwatch.kernels.poisson import BLOCK, LARGEST_SAMPLE_Q15, LEAST_SAMPLE_Q15
from farwatch.kernels.pyramid import FIVE_TAPS, NINE_TAPS
from farwatch.kernels.ring import Ring

Pyramid = dict[int, Tensor]

_THIRDS = (1 / 3,) * 3
_INTENSITY = 1  # its channel
_SHEETS = ((2,), (3,), (4, 5, 6, 7, 8))  # small levels are filtered as one sheet, each below the one before
_REACH = len(NINE_TAPS) // 2  # of the widest filter, and so the rows of zeros between a sheet's levels


def deliver(front: FlickerMaps, results: Mapping[str, Any]) -> None:
    """The maps are read where they lie."""
    front.result = Result(results["maps"].swapaxes(BATCH, CHANNELS), np.float32(1 << 15))
    rings = results["rings"].swapaxes(BATCH, CHANNELS).reshape(front.rings_q15.shape)
    samples_q15 = (rings * np.float32(1 << 15) + LEAST_SAMPLE_Q15).clip(LEAST_SAMPLE_Q15, LARGEST_SAMPLE_Q15)
    np.copyto(front.rings_q15, samples_q15, casting="unsafe")


def build(front: FlickerMaps, like: Frame) -> Graph:
    graph = Graph()
    luma = graph.pixels("luma", (1, 1, *front.shape))
    (previous,) = graph.keep("frame", luma, frames=1)
    intensity = _level_2(luma)
    (previous_intensity,) = graph.keep("intensity", intensity, frames=1)
    # |a - b| = 2 max(a, b) - a - b, and pyramids are linear. This writes one plane of the frame's size, and not two.
    plain = [_level_2(luma.apply("Max", previous)) * 2 - intensity - previous_intensity]
    plain += [intensity] if "intensity" in front.features else []
    plain += _colour_level_2(luma, like) if "colour red-green" in front.features else []
    levels = _pyramid(join(CHANNELS, plain))
    if "intensity" in front.features:
        levels = dict(_with_motion_and_orientation(levels, _pyramid(_level_2(luma, NINE_TAPS), NINE_TAPS)))
    slopes = [[[0 if feature.rectify else -1]] for feature in front.features.values()]
    maps = graph.outputs["maps"] = join(BATCH, [_centre_surround(levels, centre, slopes) for centre in FADE_DEPTH])
    graph.outputs["rings"] = _rings(maps, front.ring)
    return graph


def _rings(maps: Tensor, ring: Ring) -> Tensor:
    """The mean of each map around each block."""
    each = maps.shape[CHANNELS], 1, 1, 1
    sums = maps.convolve(
        np.tile(np.ones((BLOCK, BLOCK)), each), BLOCK, (0, 0, *(-side % BLOCK for side in maps.shape[ROWS:]))
    )
    weighted = sums.convolve(np.tile(ring.weights_q16 / 2**16, each), pads=(len(ring.weights_q16) // 2,) * 4)
    shares: np.ndarray = 2**16 / ring.totals_q16
    return weighted * shares


def _level_2(planes: Tensor, taps: Sequence[int] = FIVE_TAPS) -> Tensor:
    return planes.blur(taps, step=2).blur(taps, step=2)


def _pyramid(level_2: Tensor, taps: Sequence[int] = FIVE_TAPS) -> Pyramid:
    levels = {2: level_2}
    for level in LEVELS[1:]:
        levels[level] = levels[level - 1].blur(taps, step=2, phase=int(level == MAP_LEVEL))
    return levels


def _colour_level_2(luma: Tensor, like: Frame) -> list[Tensor]:
    """Red against green and blue against yellow, at constant brightness."""
    if like.pixels.ndim == 3:
        bgr = luma.graph.pixels("bgr", (1, *like.pixels.shape)).apply("Transpose", perm=(0, 3, 1, 2))
        gain = _hue_gain(bgr.mix([_THIRDS]))
        return [_level_2(opponent * gain) for opponent in _opponents(bgr)]
    if like.chroma is None:
        return [_level_2(luma) * 0] * 2  # a grey frame has no hue
    # Hue is found at the size of the chroma, or it would write more than all the rest. Brightness is each pixel's own.
    mean_luma = luma.halve()
    u, v = (luma.graph.pixels(name, mean_luma.shape) for name in "uv")
    matrix = like.yuv_to_bgr()
    matrix[:, 0] = 1  # luma is in the full range already
    bgr = join(CHANNELS, [mean_luma, u, v]).mix(matrix, -matrix @ (0, 128, 128)).apply("Clip", 0, 255)
    brightness = luma + (bgr.mix([_THIRDS]) - mean_luma).enlarge(2, 2).crop(luma.shape)
    gain = _hue_gain(brightness).halve()
    taps = np.convolve((1 + 4, 6 + 4, 1), FIVE_TAPS)  # of two levels, the first as it falls on pairs of equal pixels
    return [(opponent * gain).blur(taps.tolist(), step=2) for opponent in _opponents(bgr)]


def _opponents(bgr: Tensor) -> list[Tensor]:
    red, green, blue = (bgr.mix([tuning]).apply("Relu") for tuning in ((-1, -1, 2), (-1, 2, -1), (2, -1, -1)))
    yellow = bgr.mix([(-4, 6, -2)]).apply("Min", bgr.mix([(-4, -2, 6)])).apply("Relu")  # 2 (r + g - 2b - 2|r - g|)
    return [red - green, blue - yellow]


def _hue_gain(brightness: Tensor) -> Tensor:
    divisor = brightness.apply("Less", 25.5).apply("Where", np.inf, brightness)  # in the dark, hue is only noise
    return brightness.graph.constant(255 / 6).apply("Div", divisor)


def _with_motion_and_orientation(plain: Pyramid, smooth: Pyramid) -> Iterator[tuple[int, Tensor]]:
    for levels in _SHEETS:
        shapes = [plain[level].shape[ROWS:] for level in levels]
        sheet = _as_sheet([plain[level] for level in levels])
        now = sheet.crop((1, *sheet.shape[ROWS:]), starts=(0, _INTENSITY, 0, 0))
        (before,) = sheet.graph.keep(f"intensity_from_{levels[0]}", now, frames=1)
        oriented = _orientation(_as_sheet([smooth[level] for level in levels]), shapes)
        features, top = join(CHANNELS, [sheet, _motion(now, before), oriented]), 0
        for level, shape in zip(levels, shapes, strict=True):
            yield level, features.crop(shape, starts=(0, 0, top, 0))
            top += shape[0] + _REACH


def _as_sheet(levels: Sequence[Tensor]) -> Tensor:
    width = levels[0].shape[COLUMNS]
    return join(ROWS, [levels[0], *(level.pad(_REACH, 0, 0, width - level.shape[COLUMNS]) for level in levels[1:])])


def _sheet_of_fades(sheet: Tensor, shapes: Sequence[tuple[int, ...]], depth: int) -> np.ndarray:
    """Weights that also make up for the nine taps that are lost at each level's border. Between levels they are 0."""
    weights, top = np.zeros(sheet.shape[ROWS:]), 0
    for rows, columns in shapes:
        weights[top : top + rows, :columns] = _fade((rows, columns), depth, after_gabor=True)
        top += rows + _REACH
    return weights


def _fade(shape: tuple[int, ...], depth: int, *, after_gabor: bool = False) -> np.ndarray:
    rows_q15, columns_q15 = fade_of(shape, depth, after_gabor=after_gabor)
    return np.outer(rows_q15 / ONE_Q15, columns_q15 / ONE_Q15)


def _motion(now: Tensor, before: Tensor) -> Tensor:
    """Reichardt detectors. Left is right with its sign changed, a pixel further on, and up is down likewise."""
    behind, turned = np.zeros((2, 1, 3, 3)), np.zeros((len(feature_maps.DIRECTIONS), 2, 3, 3))
    behind[0, 0, 1, 0] = behind[1, 0, 0, 1] = 1
    for channel, (dx, dy) in enumerate(feature_maps.DIRECTIONS.values()):
        turned[channel, abs(dy), 1 + (dy < 0), 1 + (dx < 0)] = dx + dy
    pads = (1, 1, 1, 1)
    right_and_down = now * before.convolve(behind, pads=pads) - before * now.convolve(behind, pads=pads)
    evidence = right_and_down.convolve(turned, pads=pads)
    return evidence.apply("ThresholdedRelu", alpha=LEAST_MOTION_Q15 / ONE_Q15).apply("Sqrt")


def _orientation(smooth: Tensor, shapes: Sequence[tuple[int, ...]]) -> Tensor:
    """The magnitude of a complex Gabor filter on the band-pass of each level."""
    window, pads = np.outer(NINE_TAPS, NINE_TAPS) / sum(NINE_TAPS) ** 2, (_REACH,) * 4
    band: Tensor = smooth - smooth.convolve([[window]], pads=pads) * _sheet_of_fades(smooth, shapes, 0)
    y, x = np.indices(window.shape) - _REACH
    taps = []
    for angle in np.radians(feature_maps.ORIENTATIONS):
        phase = GABOR_RADIANS_PER_PIXEL * (y * np.cos(angle) - x * np.sin(angle))
        taps += [[window * np.cos(phase)], [window * np.sin(phase)]]
    weights: np.ndarray = feature_maps.GABOR_GAIN * _sheet_of_fades(smooth, shapes, feature_maps.GABOR_FADE_DEPTH)
    return band.convolve(taps, pads=pads).magnitudes() * weights


def _centre_surround(levels: Pyramid, centre: int, slopes: list[Any]) -> Tensor:
    """The two maps of each feature, whose surrounds are 3 and 4 levels up. A negative contrast is times its slope."""
    rows, columns = shape = levels[centre].shape[ROWS:]
    nearer, further = levels[centre + 3], levels[centre + 4]
    surrounds = join(BATCH, [nearer, further.enlarge(2, 2).crop(nearer.shape)])
    down, across = math.gcd(rows, 8), math.gcd(columns, 8)  # what is too long is cropped while it is still small
    surrounds = surrounds.enlarge(8 // down, 8 // across).crop((rows // down, columns // across)).enlarge(down, across)
    maps = (levels[centre] - surrounds).apply("PRelu", [slopes])
    maps = maps * _fade(shape, FADE_DEPTH[centre]) if FADE_DEPTH[centre] else maps
    for level in range(centre + 1, MAP_LEVEL + 1):
        maps = maps.blur(NINE_TAPS, step=2, phase=int(level == MAP_LEVEL))
    return maps
