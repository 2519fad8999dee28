"""The front of `flicker` and `surprise`: `detector.feature_maps` as a graph. The features of a kind are channels."""

from collections.abc import Iterator, Sequence

import numpy as np

from farwatch.edge.detector.onnx import features
from farwatch.edge.detector.onnx.bank import hard_noise
from farwatch.edge.detector.onnx.graph import CHANNELS, Graph, Tensor, join
from farwatch.edge.detector.onnx.pyramid import Planes, apply
from farwatch.edge.detector.surprise.feature_maps import (
    DIRECTIONS,
    FADE_DEPTH,
    LEVELS,
    MAP_LEVEL,
    ORIENTATIONS,
    SCALES,
    Feature,
    FlickerMaps,
)
from farwatch.edge.detector.surprise.opponents import decoding
from farwatch.edge.frame import Frame
from farwatch.kernels.colour import bgr_from_yuv
from farwatch.kernels.planes import U8, Plane
from farwatch.kernels.pyramid import Filter, reduce5, reduce9
from farwatch.kernels.vectors import new_plane, with_margins

Pyramid = dict[int, Tensor]


class FeatureMapBank:
    def __init__(self, front: FlickerMaps) -> None:
        self._front = front
        self._kinds: dict[str, list[Feature]] = {}
        for name, feature in front.features.items():
            self._kinds.setdefault(name.split()[0], []).append(feature)
        self._previous_luma: U8 | None = None

    def build(self, graph: Graph) -> None:
        for kind, pyramid in self._pyramids(graph):
            for level, planes in pyramid.items():
                graph.stage(f"{kind}_level_{level}", planes)
            maps = [_map(pyramid, self._kinds[kind][0], *scale) for scale in SCALES]
            by_feature = np.arange(len(SCALES) * len(self._kinds[kind])).reshape(len(SCALES), -1).T.ravel()
            graph.output(f"{kind}_maps", join(CHANNELS, maps).take(CHANNELS, by_feature))

    def feeds(self, luma: U8, frame: Frame) -> dict[str, Plane]:
        previous, self._previous_luma = luma if self._previous_luma is None else self._previous_luma, luma.copy()
        feeds: dict[str, Plane] = {"luma": luma[None, None], "previous_luma": previous[None, None]}
        return feeds | {"bgr": _bgr(frame)[None]} if "colour" in self._kinds else feeds

    def planes(self) -> dict[str, list[Plane]]:
        planes: dict[str, list[Plane]] = {}
        maps = iter(self._front.maps)
        for kind, members in self._kinds.items():
            planes |= {f"{kind}_level_{level}": [feature.levels[level] for feature in members] for level in LEVELS}
            planes[f"{kind}_maps"] = [next(maps) for _ in range(len(SCALES) * len(members))]
        return planes

    def samples(self) -> Iterator[tuple[U8, Frame]]:
        for seed in range(2):
            bgr = hard_noise(seed, (*self._front.shape, 3), 0, 255, np.uint8)
            yield np.ascontiguousarray(bgr[..., 1]), Frame(bgr, seed)

    def _pyramids(self, graph: Graph) -> Iterator[tuple[str, Pyramid]]:
        luma, previous = (graph.pixels(name, (1, 1, *self._front.shape)) for name in ("luma", "previous_luma"))
        yield "flicker", _pyramid(Planes(abs(luma - previous), np.uint8))
        if "intensity" not in self._kinds:
            return
        now, before = _pyramid(Planes(luma, np.uint8)), _pyramid(Planes(previous, np.uint8))
        yield "intensity", now
        yield "motion", {level: features.motion(now[level], before[level], [*DIRECTIONS.values()]) for level in LEVELS}
        if "colour" in self._kinds:
            opponents = features.opponents(graph.pixels("bgr", (1, *self._front.shape, 3)))
            yield "colour", _pyramid(Planes(opponents, np.int16, signed=True))
        smooth = _pyramid(Planes(luma, np.uint8), reduce9)
        yield "orientation", {level: features.orientation(smooth[level], ORIENTATIONS) for level in LEVELS}


def _reduce(planes: Planes, levels: Sequence[int], how: Filter) -> Iterator[tuple[int, Tensor]]:
    for level in levels:
        planes = apply(how, planes, np.int32, phase=int(level == MAP_LEVEL))
        yield level, planes.tensor


def _pyramid(source: Planes, how: Filter = reduce5) -> Pyramid:
    return dict(_reduce(apply(how, source, np.int16 if source.signed else np.uint16), LEVELS, how))


def _map(pyramid: Pyramid, feature: Feature, centre: int, surround: int) -> Tensor:
    contrast = features.centre_surround(
        pyramid[centre], pyramid[surround], surround - centre, feature.gain, feature.rectify
    )
    faded = features.fade(contrast, FADE_DEPTH[centre])
    return dict(_reduce(Planes(faded, np.int32), range(centre + 1, MAP_LEVEL + 1), reduce9)).get(MAP_LEVEL, faded)


def _bgr(frame: Frame) -> U8:
    if frame.pixels.ndim == 3:
        return frame.pixels
    bgr = new_plane((frame.height, 3, frame.width), np.int16)  # a grey frame has no hue, and nor has black
    if frame.chroma is not None:
        luma, u, v = map(with_margins, (frame.pixels, *frame.chroma))
        bgr_from_yuv(luma, u, v, *decoding(frame), bgr)
    return np.ascontiguousarray(bgr.swapaxes(1, 2), np.uint8)
