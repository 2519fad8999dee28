"""The shipped model as OpenCV runs it, beside plain NumPy."""

import numpy as np

from farwatch.edge.events.crops import PLANES, SIDE
from farwatch.edge.events.network import SHIPPED_MODEL, Floats, Network
from farwatch.edge.events.paths import FEATURES
from farwatch.tools.parity.tolerance import Tolerance
from farwatch.tools.parity.trial import Case, Random, Shape, Trial, hard_values
from farwatch.tools.reference import second_look as reference


def look(random: Random, shape: Shape) -> Trial:
    count = _count(shape)
    crops = hard_values(random, (count * SIDE, PLANES * SIDE), 0, 255, np.uint8).reshape(count, SIDE, PLANES, SIDE)
    crops, network, outputs = np.ascontiguousarray(crops.swapaxes(1, 2)), Network(), dict[str, Floats]()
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


def _count(shape: Shape) -> int:
    """More than one batch, and not a whole number of them, for all but the smallest shapes."""
    return min(shape[0], 37)


KERNELS = {"second look": Case(look, Tolerance(0.001, 0.0001)), "path judge": Case(judge, Tolerance(0.001, 0.0001))}
