"""What a profile's model must do for `Detector`."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from farwatch.edge.detector.picture import Picture
from farwatch.edge.frame import Frame
from farwatch.kernels.planes import Plane


class Shake(Protocol):
    shift: tuple[int, int]
    locked: bool


class Model(Protocol):
    """Built as `Model(shape, has_colour, settings, workers)`, which allocates everything for one stream."""

    cells: Plane
    """The latest surprise, as integers that rise with the score."""
    front: Any
    """The filter banks, which learn nothing. `edge.detector.onnx` has a graph for each kind."""
    run_front: Callable[..., None]
    """Fills the front's planes. It is `front.update`, unless another back end takes its place."""

    @property
    def shake(self) -> Shake | None:
        """What measures the shift that is taken out of each frame, if the model does that."""

    @property
    def learning(self) -> bool: ...

    def plan_jobs(self) -> None:
        """Share the work out anew, because the number of workers has changed. Nothing learned is lost."""

    def update(self, luma: Picture, frame: Frame, interval: float) -> None:
        """Take a frame, its luma and the seconds since the frame before. Keep none of its arrays."""

    def scores(self, cells: Plane) -> NDArray[np.float64]:
        """What values of `cells` mean."""

    def highest_cell(self, score: float) -> int:
        """The largest value of `cells` that is not above `score`."""
