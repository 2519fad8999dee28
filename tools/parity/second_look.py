"""The second look's kernels, and the shipped model as OpenCV runs it, beside plain NumPy."""

from functools import partial

import numpy as np

from farwatch.edge.events.crops import PLANES, SIDE, network_inputs
from farwatch.edge.events.network import SHIPPED_MODEL, Floats, Network
from farwatch.edge.events.paths import FEATURES
from farwatch.kernels import looks
from farwatch.kernels.planes import U8
from farwatch.tools.parity.tolerance import Tolerance
from farwatch.tools.parity.trial import Case, Random, Shape, Trial, hard_values
from farwatch.tools.reference import second_look as reference


def peaks(random: Random, shape: Shape) -> Trial:
    cells = hard_values(random, shape, 0, 40_000, np.uint16 if random.random() < 0.5 else np.int32)
    cells[random.random(len(cells)) < 0.3] = 0
    least, reach, is_peak = int(random.integers(30_000)), int(random.integers(1, 5)), np.zeros(shape, bool)
    return Trial(
        lambda: looks.mark_peaks(cells, least, reach, is_peak),
        lambda: is_peak.astype(float),
        lambda: reference.peaks(cells.astype(float), least, reach).astype(float),
    )


def cut(enlarged: int, random: Random, shape: Shape) -> Trial:
    plane = hard_values(random, tuple((side + SIDE) // enlarged for side in shape), 0, 255, np.uint8)
    tops, lefts = (random.integers(side, size=_count(shape), endpoint=True, dtype=np.intp) for side in shape)
    crops, kernel = np.empty((len(tops), 2, SIDE, SIDE), np.uint8), looks.cut if enlarged == 1 else looks.cut_doubled
    return Trial(
        lambda: kernel(plane, tops, lefts, crops, 1),
        lambda: crops[:, 1],
        lambda: reference.squares(plane.astype(float), np.column_stack([tops, lefts]), SIDE, enlarged),
    )


def inputs(random: Random, shape: Shape) -> Trial:
    crops, found = _hard_crops(random, shape), dict[str, Floats]()
    return Trial(
        lambda: found.update(network_inputs(crops)),
        lambda: np.hstack([*found.values()]),
        lambda: np.hstack([*reference.inputs(crops).values()]),
    )


def look(random: Random, shape: Shape) -> Trial:
    crops, network, outputs = _hard_crops(random, shape), Network(), dict[str, Floats]()
    return Trial(
        lambda: outputs.update(look=network.look(crops)),
        lambda: outputs["look"],
        lambda: reference.run(SHIPPED_MODEL.read_bytes(), reference.inputs(crops), "look"),
    )


def judge(random: Random, shape: Shape) -> Trial:
    features, network, outputs = (
        random.uniform(-2, 3, (_count(shape), FEATURES)).astype(np.float32),
        Network(),
        dict[str, Floats](),
    )
    return Trial(
        lambda: outputs.update(confidence=network.judge(features)),
        lambda: outputs["confidence"],
        lambda: reference.run(SHIPPED_MODEL.read_bytes(), {"path": features.astype(float)}, "confidence")[:, 0],
    )


def _hard_crops(random: Random, shape: Shape) -> U8:
    count = _count(shape)
    crops = hard_values(random, (count * SIDE, PLANES * SIDE), 0, 255, np.uint8).reshape(count, SIDE, PLANES, SIDE)
    return np.ascontiguousarray(crops.swapaxes(1, 2))


def _count(shape: Shape) -> int:
    """More than one batch, and not a whole number of them, for all but the smallest shapes."""
    return min(shape[0], 37)


KERNELS = {
    "peaks": Case(peaks),
    "crops": Case(partial(cut, 1)),
    "doubled crops": Case(partial(cut, 2)),
    "network inputs": Case(inputs, Tolerance(1e-6)),
    "second look": Case(look, Tolerance(0.001, 0.0001)),
    "path judge": Case(judge, Tolerance(0.001, 0.0001)),
}
