"""The detectors in plain float64. Nothing here imports the kernels, so parity compares two programs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from farwatch.tools.reference.far import Far
from farwatch.tools.reference.fraim import Fraim
from farwatch.tools.reference.surprise import Flicker, Surprise

REFERENCES: dict[str, Callable[..., Any]] = {
    "far": Far,
    "flicker": Flicker,
    "surprise": Surprise,
    "fraim": partial(Fraim, spatial=False, recurrent=True),
    "fraim-feedforward": partial(Fraim, spatial=False, recurrent=False),
    "fraim-spatial": partial(Fraim, spatial=True, recurrent=True),
    "fraim-spatial-feedforward": partial(Fraim, spatial=True, recurrent=False),
}
