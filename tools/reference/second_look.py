"""The second look's networks in plain NumPy, read straight from their ONNX file."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Values = NDArray[np.float64]

_PICTURES = {"near": 3, "around": 5, "wide": 4}


def inputs(crops: NDArray[np.uint8]) -> dict[str, Values]:
    """Each scale has its pictures, then their mean, then four times their deviation. Last comes the detail."""
    planes, found = list(crops.swapaxes(0, 1).astype(float)), {}
    for name, count in _PICTURES.items():
        *pictures, mean, deviation = (planes.pop(0) for _ in range(count + 2))
        changes = [(picture - mean) / (deviation / 2 + 4) for picture in pictures]
        grey = 128 if name == "wide" else pictures[0].mean(axis=(1, 2), keepdims=True)
        levels = [pictures[0] - mean, pictures[0] - grey, mean - grey, deviation] + [2 * planes[-1]] * (name == "near")
        x = np.stack([*changes, *(each / 24 for each in levels)], axis=1)
        found[name] = 3 * x / (2 + abs(x))
    return found


def shades(crops: Values, mean: int) -> Values:
    """The change in the middle 6×6 pixels, in a mean that is weighted by its own size."""
    change = (crops[:, 0] - crops[:, mean])[:, 5:11, 5:11]
    return np.asarray((change * abs(change)).sum(axis=(1, 2)) / (abs(change).sum(axis=(1, 2)) + 1))


def peaks(cells: Values, least: float, reach: int) -> NDArray[np.bool_]:
    """Maxima of their surroundings, less those with another to the left, and then those with another above."""
    windows = sliding_window_view(np.pad(cells, reach), (2 * reach + 1, 2 * reach + 1))
    tops = (cells > least) & (cells == windows.max(axis=(2, 3)))
    leftmost = tops & ~np.pad(tops, ((0, 0), (1, 0)))[:, :-1]
    return np.asarray(leftmost & ~np.pad(leftmost, ((1, 0), (0, 0)))[:-1])


def shrunk(picture: Values, factor: int) -> Values:
    rows, columns = (side // factor for side in picture.shape)
    whole = picture[: factor * rows, : factor * columns]
    return np.asarray(whole.reshape(rows, factor, columns, factor).mean(axis=(1, 3)))


def learned(picture: Values, mean: Values, deviation: Values, rate: float) -> tuple[Values, Values]:
    """The deviation is at half the size, and in quarters of a grey level."""
    mean = mean + rate * (picture - mean)
    return mean, np.minimum(deviation + rate * (4 * shrunk(abs(picture - mean), 2) - deviation), 255)


def squares(plane: Values, corners: NDArray[np.intp], side: int, enlarged: int) -> Values:
    """Squares of a plane that is first enlarged. A corner is moved back to the start of the pixel that it lies in."""
    large = plane.repeat(enlarged, axis=0).repeat(enlarged, axis=1)
    return np.array([large[top : top + side, left : left + side] for top, left in corners // enlarged * enlarged])


def detail(picture: Values, corners: NDArray[np.intp], side: int) -> Values:
    """The range of each 2×2 pixels, in squares of `side` of those. Beyond a border, its last value repeats."""
    steps = np.arange(2 * side)
    crops = [picture.take(top + steps, 0, mode="clip").take(left + steps, 1, mode="clip") for top, left in corners]
    return np.asarray(np.ptp(np.reshape(crops, (-1, side, 2, side, 2)), axis=(2, 4)))


def run(model: bytes, given: Mapping[str, Values], output: str) -> Values:
    """Evaluate the nodes whose inputs are there. The field numbers are those of onnx.proto."""
    graph, values = _fields(_fields(model)[7][0]), dict(given)
    for tensor in map(_fields, graph[5]):
        shape = [int.from_bytes(side, "little") for side in tensor[1]]
        values[tensor[8][0].decode()] = np.frombuffer(tensor[9][0], "<f4").reshape(shape).astype(float)
    for node in map(_fields, graph[1]):
        names, attributes = [name.decode() for name in node[1]], {a[1][0]: a[8] for a in map(_fields, node[5])}
        if all(name in values for name in names):
            stride = attributes[b"strides"][0][0] if b"strides" in attributes else 1
            values[node[2][0].decode()] = _operate(node[4][0].decode(), [values[name] for name in names], stride)
    return values[output]


def _operate(operator: str, operands: list[Values], stride: int) -> Values:
    match operator, operands:
        case "Conv", [x, weights, bias]:
            windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))
            sums = np.einsum("ncyxij,ocij->noyx", windows[:, :, ::stride, ::stride], weights, optimize=True)
            return np.asarray(sums + bias[:, None, None])
        case "Gemm", [x, weights, bias]:
            return x @ weights.T + bias
        case "Relu", [x]:
            return np.maximum(x, 0)
        case "Flatten", [x]:
            return x.reshape(len(x), -1)
        case "Concat", _:
            return np.concatenate(operands, axis=1)
    raise ValueError(f"the reference has no operator {operator}")


def _fields(message: bytes) -> dict[int, list[bytes]]:
    """Split a protobuf message, since a board has no ONNX library. A number becomes 8 bytes, the lowest first."""
    fields, at = defaultdict[int, list[bytes]](list), 0
    while at < len(message):
        key, at = _varint(message, at)
        number, at = _varint(message, at)
        is_length = key & 7 == 2
        fields[key >> 3].append(message[at : at + number] if is_length else number.to_bytes(8, "little"))
        at += number * is_length
    return fields


def _varint(message: bytes, at: int) -> tuple[int, int]:
    stop = next(index for index in range(at, len(message)) if message[index] < 128) + 1
    return sum((byte & 127) << 7 * place for place, byte in enumerate(message[at:stop])), stop
