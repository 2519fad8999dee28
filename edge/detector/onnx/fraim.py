"""The graph of the `fraim` profiles, up to their histograms. Orientations are channels, and speeds are a batch."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from onnx import TensorProto

from farwatch.edge.detector.fraim.bands import FilterBand
from farwatch.edge.detector.fraim.model import InformationMaps
from farwatch.edge.detector.onnx.graph import BATCH, CHANNELS, COLUMNS, ROWS, Graph, Tensor, join
from farwatch.edge.frame import Frame
from farwatch.kernels import attention
from farwatch.kernels.fixed import ONE_Q15
from farwatch.kernels.log_gabor import LARGEST_ENERGY_Q15, REACH, whole_taps_q15
from farwatch.kernels.planes import level_shape
from farwatch.kernels.temporal import TAPS_Q8


def by_level(bands: Sequence[FilterBand]) -> dict[int, list[FilterBand]]:
    """The bands of each batch."""
    return {level: list(batch) for level, batch in groupby(sorted(set(bands)), lambda band: band.level)}


def deliver(front: InformationMaps, results: Mapping[str, Any]) -> None:
    steps = (speed for batch in results.values() for speed in batch)
    front.update_from_steps(dict(zip(sorted(front.rated), steps, strict=True)))


def build(front: InformationMaps, like: Frame) -> Graph:
    graph = Graph()
    picture = graph.pixels("luma", (1, 1, *front.shape))
    bands, histories = by_level([*front.rated, *front.dorsal]), {}
    for level in range(max(bands) + 1):
        picture = picture.blur(step=2) if level else picture
        if level in bands:
            frames = max(len(TAPS_Q8[band.speed]) for band in bands[level])
            histories[level] = join(CHANNELS, [picture, *graph.keep(f"level_{level}", picture, frames - 1)])
    gains = _gains(front, histories) if front.recurrent else {}
    for level, batch in by_level(front.rated).items():
        energies = _energies(histories[level], batch)
        graph.keep(f"energies_{level}", energies)
        rated = energies * gains[level] if gains else energies
        top = rated.apply("ReduceMax", axes=(ROWS, COLUMNS)).apply("Max", attention.LEAST_RANGE_Q15 / ONE_Q15)
        steps = rated.apply("Div", top * (1 / attention.LAST_STEP)).apply("Round")
        graph.outputs[f"steps_{level}"] = steps.apply("Cast", to=TensorProto.UINT16)
    return graph


def _energies(history: Tensor, batch: Sequence[FilterBand]) -> Tensor:
    """From a level in the latest frames, newest first, to speeds × orientations at half its size."""
    temporal = np.zeros((len(batch), history.shape[CHANNELS]))
    for taps, band in zip(temporal, batch, strict=True):
        taps[: len(TAPS_Q8[band.speed])] = np.divide(TAPS_Q8[band.speed], 256)
    planes = history.mix(temporal).apply("Reshape", history.graph.constant((-1, 1, *history.shape[ROWS:]), np.int64))
    spatial = whole_taps_q15().reshape(-1, 1, 2 * REACH + 1, 2 * REACH + 1) / ONE_Q15
    responses = planes.pad(REACH - 1, REACH - 1, REACH + 1, REACH + 1, "reflect").convolve(spatial, step=2)
    return responses.magnitudes().apply("Min", LARGEST_ENERGY_Q15 / ONE_Q15)


def _gains(front: InformationMaps, histories: dict[int, Tensor]) -> dict[int, Tensor]:
    """The feedback from the dorsal bands, for the energies of each level."""
    finer, coarser = (_energies(histories[level], batch) for level, batch in by_level(front.dorsal).items())
    motion = join(BATCH, [finer.halve(), coarser]).apply("ReduceMean", axes=[BATCH]).blur()
    most = motion.apply("ReduceMax").apply("Max", attention.LEAST_MOTION_Q15 / ONE_Q15)
    least_gain, coarsest = attention.LEAST_GAIN_Q15 / ONE_Q15, front.dorsal[-1].level
    gains = {coarsest: motion.apply("Div", most) * (1 - least_gain) + least_gain}
    for level in reversed(range(front.rated[0].level, coarsest)):
        gains[level] = gains[level + 1].enlarge(2, 2, "linear").crop(level_shape(front.shape, level + 1))
    return gains
