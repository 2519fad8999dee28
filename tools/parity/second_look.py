"""The second look's kernels, and the shipped model as they run it, beside plain NumPy."""

import numpy as np

from farwatch.edge.events.crops import PLANES, network_inputs
from farwatch.edge.events.detections import shades_of
from farwatch.edge.events.network import SHIPPED_MODEL, Network
from farwatch.kernels import history, looks
from farwatch.kernels.history import SIDE, Places
from farwatch.kernels.network import INPUT_STEP, Floats
from farwatch.kernels.planes import U8
from farwatch.kernels.rows import PaddedRows
from farwatch.kernels.track_features import FEATURES, LIFE
from farwatch.kernels.vectors import new_plane, with_margins
from farwatch.tools.parity.tolerance import Tolerance
from farwatch.tools.parity.trial import Case, Random, Shape, Trial, hard_values
from farwatch.tools.reference import second_look as reference


def peaks(random: Random, shape: Shape) -> Trial:
    cells = hard_values(random, shape, 0, 40_000, np.uint16 if random.random() < 0.5 else np.int32)
    cells[random.random(len(cells)) < 0.3] = 0
    least, reach, found = int(random.integers(30_000)), int(random.integers(1, 5)), list[looks.Keys]()
    watched = random.random(shape) < 0.8
    return Trial(
        lambda: found.append(looks.find_peaks(cells, least, reach, watched)),
        lambda: looks.marked(found[-1], shape).astype(float),
        lambda: (reference.peaks(cells.astype(float), least, reach) & watched).astype(float),
    )


def shrink(random: Random, shape: Shape) -> Trial:
    factor = int(random.choice([1, 2, 4]))
    picture = hard_values(random, tuple(max(side, factor) for side in shape), 0, 255, np.uint8)
    rows, target = PaddedRows.of(picture), new_plane(tuple(side // factor for side in picture.shape), np.uint8)
    return Trial(
        lambda: history.shrink(rows, factor, target),
        lambda: target,
        lambda: reference.shrunk(picture.astype(float), factor),
    )


def learn(random: Random, shape: Shape) -> Trial:
    halved = shape[0] // 2, shape[1] // 2
    picture, mean, deviation = (with_margins(hard_values(random, shape, 0, 255, np.uint8)) for _ in range(3))
    deviation = with_margins(deviation[: halved[0], : halved[1]])
    rate_q14, dither_q14 = int(random.choice([492, 2**13, 2**14])), int(random.integers(2**14))

    def expected() -> reference.Values:
        new_mean, new_deviation = reference.learned(picture * 1.0, mean * 1.0, deviation * 1.0, rate_q14 / 2**14)
        return np.append(new_mean, new_deviation / 4)

    return Trial(
        lambda: history.learn(picture, mean, deviation, rate_q14, dither_q14),
        lambda: np.append(mean, deviation / history.DEVIATION_GAIN),
        expected,
    )


def cut(random: Random, shape: Shape) -> Trial:
    """The older of two pictures, their mean and the deviation."""
    padded, places = (shape[0] + SIDE, shape[1] + SIDE), _places(random, shape, step_px=4)
    planes = with_margins(np.array([hard_values(random, padded, 0, 255, np.uint8) for _ in range(3)]))
    deviation = with_margins(hard_values(random, (padded[0] // 2 + 1, padded[1] // 2 + 1), 0, 255, np.uint8))
    corners = np.rint(np.column_stack([places.imag, places.real]) / 4).clip(0, shape).astype(np.intp)
    cuts = np.array([(1, 0, 1), (1, 1, history.MEAN), (1, 2, history.DEVIATION), (4, 0, 0)], np.intp)
    wanted, crops = (places, np.ones(places.size, np.intp)), np.empty((len(places), 3, SIDE, SIDE), np.uint8)
    sources = (planes[1], 1), (planes[2], 1), (deviation, 2)
    return Trial(
        lambda: history.cut(planes, deviation, 4, 0, cuts, wanted, crops),
        lambda: crops.swapaxes(0, 1),
        lambda: [reference.squares(plane.astype(float), corners, SIDE, enlarged) for plane, enlarged in sources],
    )


def detail(random: Random, shape: Shape) -> Trial:
    picture, places = hard_values(random, shape, 0, 255, np.uint8), _places(random, shape, step_px=1)
    corners = 2 * np.rint(np.column_stack([places.imag, places.real]) / 2).astype(np.intp) + (-2, 3) - SIDE
    rows, crops = PaddedRows.of(picture), np.empty((len(places), 2, SIDE, SIDE), np.uint8)
    wanted = 4 * places, np.full(places.size, 4, np.intp)
    return Trial(
        lambda: history.cut_detail(rows, 4, 3 - 2j, wanted, crops),
        lambda: crops[:, 1],
        lambda: reference.detail(picture.astype(float), corners, SIDE),
    )


def _places(random: Random, shape: Shape, step_px: int) -> Places:
    """Some lie beyond the plane."""
    y, x = (random.uniform(-9, side + 9, _count(shape)) for side in shape)
    return np.asarray(step_px * (x + 1j * y))


def inputs(random: Random, shape: Shape) -> Trial:
    crops, found = _hard_crops(random, shape), dict[str, Floats]()
    return Trial(
        lambda: found.update(network_inputs(crops)),
        lambda: np.hstack([*found.values()]),
        lambda: np.hstack([*reference.inputs(crops).values()]),
    )


def shades(random: Random, shape: Shape) -> Trial:
    crops, found = _hard_crops(random, shape), list[Floats]()
    return Trial(
        lambda: found.append(shades_of(crops)), lambda: found[-1], lambda: reference.shades(crops.astype(float), 3)
    )


def look(random: Random, shape: Shape) -> Trial:
    crops, network, found = _hard_crops(random, shape), Network(), list[Floats]()
    return Trial(
        lambda: found.append(network.look(crops)),
        lambda: found[-1],
        lambda: reference.run(SHIPPED_MODEL.read_bytes(), reference.inputs(crops), "look"),
    )


def judge(random: Random, shape: Shape) -> Trial:
    features, network = random.uniform(-1, 2, (_count(shape), FEATURES)).astype(np.float32), Network()
    inputs = {"path": features[:, :LIFE].astype(float), "life": features[:, LIFE:].astype(float)}
    found = list[Floats]()
    return Trial(
        lambda: found.append(network.judge(features)),
        lambda: found[-1],
        lambda: reference.run(SHIPPED_MODEL.read_bytes(), inputs, "confidence")[:, 0],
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
    "shrink": Case(shrink, Tolerance(0.5)),
    "usual picture": Case(learn, Tolerance(1)),
    "crops": Case(cut),
    "detail": Case(detail),
    "network inputs": Case(inputs, Tolerance(INPUT_STEP / 2 + 1e-6)),
    "shades": Case(shades, Tolerance(0, 1e-7)),
    "second look": Case(look, Tolerance(0.6, 0.07)),
    "track judge": Case(judge, Tolerance(0.6, 0.06)),
}
