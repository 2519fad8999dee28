"""Every kernel with its declared tolerance. `parity`, the property tests and `bench --kernels` all read this table.

Tolerances are in the unit of the result: grey levels, octaves or bits.
"""

from functools import partial

import numpy as np

from farwatch.kernels.pyramid import blur9, reduce5, reduce9
from farwatch.tools.parity import far_trials as far
from farwatch.tools.parity import fraim, second_look, tracking
from farwatch.tools.parity import image_trials as image
from farwatch.tools.parity import surprise_trials as surprise
from farwatch.tools.parity.tolerance import Tolerance, Worst
from farwatch.tools.parity.trial import Case

KERNELS = {
    "log2": Case(image.log2, Tolerance(0.0002)),
    "log2 of a ratio": Case(image.octaves, Tolerance(0.006)),
    "exp2": Case(image.exp2, Tolerance(1, 0.0003)),
    "luma from BGR": Case(image.luma_from_bgr),
    "luma from limited range": Case(partial(image.read, True)),
    "luma from padded rows": Case(partial(image.read, False)),
    "reduce5 from limited range": Case(image.read_and_reduce, Tolerance(0.04)),
    "BGR from YUV": Case(surprise.bgr_from_yuv),
    "chroma from BGR": Case(image.chroma_from_bgr),
    "reduced change": Case(image.reduced_change, Tolerance(0.04)),
    "colour opponents": Case(surprise.opponents_from_bgr, Tolerance(0.005)),
    "colour opponents from YUV": Case(surprise.opponents_from_yuv, Tolerance(0.005)),
    "reduce5 uint8": Case(partial(image.blur, reduce5, np.uint8, np.uint16), Tolerance(0.04)),
    "reduce5 uint16": Case(partial(image.blur, reduce5, np.uint16, np.uint16), Tolerance(0.0021)),
    "reduce5 int16": Case(partial(image.blur, reduce5, np.int16, np.int16), Tolerance(0.005)),
    "reduce5 int16 to int32": Case(partial(image.blur, reduce5, np.int16, np.int32), Tolerance(0.0003)),
    "reduce5 uint16 to int32": Case(partial(image.blur, reduce5, np.uint16, np.int32), Tolerance(0.0002)),
    "reduce5 int32": Case(partial(image.blur, reduce5, np.int32, np.int32), Tolerance(0.00002)),
    "reduce9 uint8": Case(partial(image.blur, reduce9, np.uint8, np.uint16), Tolerance(0.005)),
    "reduce9 uint16 to int32": Case(partial(image.blur, reduce9, np.uint16, np.int32), Tolerance(0.00004)),
    "reduce9 int32": Case(partial(image.blur, reduce9, np.int32, np.int32), Tolerance(0.00004)),
    "blur9 int32": Case(partial(image.blur, blur9, np.int32, np.int32), Tolerance(0.00004)),
    "chip maxima": Case(image.chip_maxima),
    "raise to coarser": Case(far.raise_to_coarser, Tolerance(1)),  # in Q11: two averages round up
    "fold maxima": Case(far.fold_maxima),
    "window maxima": Case(far.window_maxima),
    "window means": Case(far.window_means, Tolerance(0.001)),
    "shake": Case(far.shake_shift),
    "profiles": Case(far.profiles),
    "band": Case(partial(far.judge, 0), Tolerance(0.1, 0.003)),
    "pooled band": Case(partial(far.judge, 1), Tolerance(0.1, 0.003)),
    "light change": Case(far.light_change, Tolerance(0.002)),
    "restlessness": Case(far.restlessness, Tolerance(0.002)),
    "add coarse": Case(far.add_coarse, Tolerance(0.015)),
    "gather": Case(far.gather, Tolerance(0.00025)),
    "follow": Case(far.follow, Tolerance(0.0005)),
    "precision surprise": Case(far.surprise_table, Tolerance(1e-6)),
    "square root": Case(surprise.square_root, Tolerance(3 * 2**-15, 0.0004)),
    "orientation": Case(surprise.orientation, Tolerance(1.5, 0.003)),
    "motion": Case(surprise.reichardt, Tolerance(0.001, 0.0004)),
    "centre-surround": Case(surprise.centre_surround, Tolerance(0.001, 0.0001)),
    "reduced centre-surround": Case(surprise.reduced_centre_surround, Tolerance(0.001, 0.0001)),
    "Poisson surprise": Case(surprise.divergence, Tolerance(relative=0.008)),
    "spatial prior": Case(surprise.ring, Tolerance(relative=0.0005)),
    "chain": Case(surprise.chain, Tolerance(relative=0.002)),
    **fraim.KERNELS,
    **second_look.KERNELS,
    **tracking.KERNELS,
}

_SHAPES = (1, 1), (4, 5), (37, 70), (90, 331)


def check_kernel(name: str) -> Worst:
    """Compare one kernel with its reference on seeded inputs, from a single pixel to rows that fill the vectors."""
    worst = Worst(name, KERNELS[name].tolerance)
    for seed, shape in enumerate(_SHAPES * 2):
        KERNELS[name].check(worst, seed, shape)
    return worst
