"""The public face of every profile."""

from __future__ import annotations

import math
import operator
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from farwatch.edge.config.detector import DEFAULT_CHIP, DetectorSettings
from farwatch.edge.config.profiles import DEFAULT_PROFILE, PROFILES
from farwatch.edge.detector.model import Model, Shake
from farwatch.edge.detector.onnx.backend import OnnxBackend
from farwatch.edge.detector.picture import Picture
from farwatch.edge.detector.workers import Workers
from farwatch.edge.errors import InputError
from farwatch.edge.frame import MIN_SIDE, Frame, check_frame_size
from farwatch.kernels import looks, pixels
from farwatch.kernels.chips import chip_maxima
from farwatch.kernels.planes import U8, level_shape


class Detector:
    """Scores how surprising each chip of each frame is.

    >>> detector = Detector(4864, 3248, fps=3.0)
    >>> scores = detector.update(np.zeros((3248, 4864), np.uint8))
    >>> scores.shape, detector.learning
    ((13, 19), True)

    Chips start at the top left, and partial chips at the right and bottom count. `options` are the other keys of a
    config's `[detector]` table. Scores do not depend on `threads`, nor with Numba on the CPU.
    """

    def __init__(
        self,
        width: int,
        height: int,
        fps: float = 30.0,
        profile: str = DEFAULT_PROFILE,
        chip: tuple[int, int] = DEFAULT_CHIP,
        threads: int = 1,
        **options: Any,
    ) -> None:
        self.width, self.height = operator.index(width), operator.index(height)
        check_frame_size(self.width, self.height)
        if not 0 < fps < math.inf:
            raise InputError(f"fps must be a positive number, not {fps}")
        try:
            self.settings = DetectorSettings(profile=profile, chip=chip, threads=threads, **options)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}") from None
        self.fps, self.chip = fps, self.settings.chip
        self.cell_px, self.resting = self.settings.cell_px((self.height, self.width)), PROFILES[profile].resting
        self.threshold = self.settings.threshold or PROFILES[profile].threshold
        self._workers = Workers(self.settings.threads)
        self._luma = np.empty((self.height, self.width), np.uint8)
        self._new_model = partial(_new_model, self._luma.shape, self.settings, self._workers)
        self.backend = OnnxBackend(self.settings, self._new_model) if self.settings.backend == "onnx" else None
        self._model: Model | None = None
        self._time = 0.0

    @classmethod
    def from_settings(cls, width: int, height: int, fps: float, settings: DetectorSettings) -> Detector:
        return cls(width, height, fps, **settings.model_dump())

    def update(self, frame: U8 | Frame, time: float | None = None) -> NDArray[np.float64]:
        """Score a frame, learn from it, and return a new array of chip rows × chip columns.

        `frame` is uint8, grey or BGR, or a source's `Frame`. `time` is in seconds. It defaults to a `Frame`'s own, or
        else to 1/`fps` after the last frame. The first frame decides whether the stream has colour.
        """
        if not isinstance(frame, Frame):
            frame = Frame(frame, self._time + 1 / self.fps)
        time = frame.time if time is None else time
        if not math.isfinite(time):
            raise InputError(f"a frame's time must be a finite number of seconds, not {time}")
        frame, interval = self._checked(frame), time - self._time
        if self._model is None or interval <= 0:
            interval = 1 / self.fps
        if self._model is None:
            self.start(has_colour=frame.has_colour)
        if self.backend:
            self.backend.expect(frame)
        self._time = time
        self.model.update(self._luma_of(frame), frame, interval)
        chips = np.empty((-(-self.height // self.chip[1]), -(-self.width // self.chip[0])), self.model.cells.dtype)
        chip_maxima(self.model.cells, self.cell_px, *self.chip, chips)
        return self.model.scores(chips)

    def start(self, *, has_colour: bool) -> Model:
        """Allocate the model, as the first frame otherwise does."""
        self._model = self.backend.model(has_colour) if self.backend else self._new_model(has_colour)
        return self.model

    @property
    def backend_fault(self) -> str | None:
        """Why the kernels run in place of the chosen back end, if they do."""
        return self.backend.fault if self.backend else None

    @property
    def learning(self) -> bool:
        """True until scores can be trusted, which takes at most 60 frames."""
        return self._model is None or self._model.learning

    @property
    def shift(self) -> tuple[int, int]:
        """How far shake has moved the latest frame, in pixels down and to the right. Only `far` measures it.

        Cells and chips lie where the frame has them, so a place on the ground is theirs less this.
        """
        return self._shake.shift if self._shake else (0, 0)

    @property
    def locked(self) -> bool:
        """Whether `shift` was found in the latest frame. It is not in a pan, nor in a view without fixed texture."""
        return self._shake.locked if self._shake else False

    @property
    def _shake(self) -> Shake | None:
        return self._model.shake if self._model else None

    @property
    def model(self) -> Model:
        """The integer state behind the scores."""
        if self._model is None:
            raise RuntimeError("there are no scores before the first update()")
        return self._model

    @property
    def cells(self) -> NDArray[np.float64]:
        """The latest scores at their finest. Cell (row, column) covers `cell_px` pixels from (column, row) × that."""
        return self.model.scores(self.model.cells)

    def cell_scores(self, rows: slice, columns: slice) -> NDArray[np.float64]:
        """`cells[rows, columns]`, without converting the rest."""
        return self.model.scores(self.model.cells[rows, columns])

    def cells_above(self, score: float) -> NDArray[np.bool_]:
        """`cells > score`, without converting anything."""
        return self.model.cells > self.model.highest_cell(score)

    def peaks_above(self, score: float, reach: int) -> NDArray[np.bool_]:
        """Those of `cells_above` that no cell within `reach` exceeds. One corner stands for a plateau."""
        keys = looks.find_peaks(self.model.cells, self.model.highest_cell(score), reach, looks.ALL_CELLS)
        return looks.marked(keys, self.model.cells.shape)

    def adopt(self, settings: DetectorSettings) -> bool:
        """Take on a new `threshold` or `threads`, and keep the scene. Return false if anything else differs."""
        free = {"threshold"} if self.backend else {"threshold", "threads"}  # a session's threads are fixed
        if settings.model_dump(exclude=free) != self.settings.model_dump(exclude=free):
            return False
        self.settings, self.threshold = settings, settings.threshold or PROFILES[settings.profile].threshold
        if settings.threads != self._workers.count:
            self._workers.resize(settings.threads)
            if self._model:
                self._model.plan_jobs()
        return True

    def reset(self) -> None:
        """Forget the scene, and learn it again from the next frame."""
        self._model = None

    def compile(self) -> None:
        """Compile every kernel that this profile can need, or load it from the cache. Nothing is learned."""
        settings = self.settings.model_copy(update={"backend": "numba"})
        for height in (MIN_SIDE, 512):  # to Numba, a pyramid level of one row is contiguous, and so of another type
            bgr, chroma = np.zeros((height, MIN_SIDE, 3), np.uint8), np.zeros((height // 2, MIN_SIDE // 2), np.uint8)
            rehearsal = self.from_settings(MIN_SIDE, height, self.fps, settings)
            rehearsal.update(bgr)
            rehearsal.update(Frame(bgr[..., 0], 1.0, (chroma, chroma), limited_range=True))
            looks.compile_for(rehearsal.model.cells)
        Picture.compile()

    def _checked(self, frame: Frame) -> Frame:
        """Kernels check no bounds, so every plane is checked here. BGR is made the one array type that they take."""
        shape = self._luma.shape
        if frame.chroma is not None:
            u, v = frame.chroma
            for plane, level in ((u, 1), (v, 1), (frame.pixels, 0)):
                _check_plane(plane, level_shape(shape, level))
            return frame
        _check_plane(frame.pixels, shape, (*shape, 3))
        if frame.pixels.ndim == 2 or frame.pixels.flags.carray:
            return frame
        return replace(frame, pixels=_packed(frame.pixels))

    def _luma_of(self, frame: Frame) -> Picture:
        if frame.pixels.ndim == 2:
            return Picture(frame.pixels, frame.limited_range, self._luma, self._workers)
        self._workers.over_rows(self._luma.shape, pixels.luma_from_bgr, np.asarray(frame.pixels), self._luma)
        return Picture(self._luma)


def _new_model(shape: tuple[int, ...], settings: DetectorSettings, workers: Workers, has_colour: bool) -> Model:
    model_type: Callable[..., Model] = pkgutil.resolve_name(PROFILES[settings.profile].model)
    return model_type(shape, has_colour, settings, workers)


def _packed(bgr: U8) -> U8:
    if bgr.strides[1:] == (3, 1):
        return bgr.copy()
    packed = np.empty(bgr.shape, np.uint8)
    for channel in range(3):  # NumPy would copy a view such as `rgb[..., ::-1]` three bytes a call
        packed[..., channel] = bgr[..., channel]
    return packed


def _check_plane(plane: U8, *shapes: tuple[int, ...]) -> None:
    if not isinstance(plane, np.ndarray) or plane.dtype != np.uint8:
        raise InputError(f"a frame must be a uint8 array, not {getattr(plane, 'dtype', type(plane).__name__)}")
    if plane.shape not in shapes:
        raise InputError(f"expected a frame of shape {' or '.join(map(str, shapes))}, not {plane.shape}")
