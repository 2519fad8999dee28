"""What joins each kind of front to its graph: the inputs that it takes, and where its results go."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.far.pyramids import Pyramids
from farwatch.edge.detector.fraim.model import InformationMaps
from farwatch.edge.detector.onnx import fraim, surprise
from farwatch.edge.detector.onnx.graph import Graph
from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.surprise.feature_maps import FlickerMaps
from farwatch.edge.frame import Frame
from farwatch.kernels.planes import U8, Plane


class Bank(NamedTuple):
    graph: Callable[[Frame], Graph]
    """For frames of this one's size and format."""
    feeds: Callable[..., Mapping[str, U8]]
    """The graph's inputs, from the arguments of `front.update`."""
    deliver: Callable[[Mapping[str, Any]], None]
    """Takes the results, and leaves the front as `front.update` would have."""
    planes: Callable[[], list[Plane]]
    """All that the model reads from the front."""
    most_error_share: float
    """How far those may be from the kernels' on test frames, as a share of how much they vary."""


def bank_for(front: Any) -> Bank:
    if isinstance(front, Pyramids):
        levels_q8: list[Plane] = [plane for pyramid in front.levels_q8.values() for plane in pyramid.values()]
        return Bank(partial(_far_graph, front), _far_feeds, partial(_deliver_far, levels_q8), levels_q8.copy, 0.001)
    if isinstance(front, InformationMaps):  # the sparse histograms of the smallest frames amplify rounding to 0.14
        return Bank(partial(fraim.build, front), _feeds, partial(fraim.deliver, front), partial(_bits, front), 0.25)
    return Bank(partial(surprise.build, front), _feeds, partial(surprise.deliver, front), partial(_maps, front), 0.02)


def _feeds(luma: Picture, frame: Frame) -> Mapping[str, U8]:
    colour = {"u": frame.chroma[0], "v": frame.chroma[1]} if frame.chroma else {"bgr": frame.pixels}
    return {"luma": luma.whole()} | colour


def _maps(front: FlickerMaps) -> list[NDArray[Any]]:
    return [*front.result.grey_levels, front.rings_q15 / 2**15]


def _bits(front: InformationMaps) -> list[Plane]:
    return [bits_q15.sum(axis=0) for bits_q15 in front.bits_q15.values()]


def _far_graph(front: Pyramids, like: Frame) -> Graph:
    """It takes the pictures that the kernels have steadied, whatever the frame's format."""
    graph = Graph()
    for name, shape in front.picture_shapes.items():
        planes = graph.pixels(name, (1, 1, *shape))
        for level in front.levels_q8[name]:
            planes = graph.outputs[f"{name}_level_{level}"] = planes.blur(step=2) if level else planes
    return graph


def _far_feeds(pictures: Mapping[str, Picture]) -> Mapping[str, U8]:
    return {name: picture.whole() for name, picture in pictures.items()}


def _deliver_far(levels_q8: list[Plane], results: Mapping[str, Any]) -> None:
    for result, level_q8 in zip(results.values(), levels_q8, strict=True):
        np.multiply(result[0, 0], np.float32(1 << 8), out=level_q8, casting="unsafe")
