"""Running a model's front under onnxruntime for as long as that works and pays, and otherwise in the kernels."""

import logging
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.model import Model
from farwatch.edge.detector.picture import Picture
from farwatch.edge.errors import FarwatchError
from farwatch.edge.frame import Frame
from farwatch.kernels.planes import U8, Plane

if TYPE_CHECKING:
    from farwatch.edge.detector.onnx.banks import Bank
    from farwatch.edge.detector.onnx.session import Session

log = logging.getLogger(__name__)

_WARM_UP_FRAMES, _TIMED_FRAMES = 2, 5


class OnnxBackend:
    """A watch must outlive any fault of a driver, and onnxruntime's errors share no base class but `Exception`."""

    def __init__(self, settings: DetectorSettings, new_model: Callable[[bool], Model]) -> None:
        """`new_model` is told whether the stream has colour."""
        self._settings, self._new_model = settings, new_model
        self._has_colour = self._is_dropped = False
        self._built_for: object = None
        self.session: Session | None = None
        self.keeps_the_faster = settings.provider != "cpu"
        """Otherwise the provider runs even where the kernels are faster."""
        self.fault: str | None = None

    def model(self, has_colour: bool) -> Model:
        """A new model whose front runs on the provider. The session outlives relearning."""
        self._has_colour, model = has_colour, self._new_model(has_colour)
        if self.session:
            self.session.has_past = False
        if not self._is_dropped:
            with self._giving_up_on_errors():
                model.run_front = partial(self._run, _bank_of(model), model.front.update)
        return model

    def expect(self, frame: Frame) -> None:
        """Build and try the graph for this frame's format, unless that is the one in use."""
        needed = self._has_colour, frame.pixels.ndim, frame.has_colour, frame.limited_range, frame.matrix
        if self._is_dropped or needed == self._built_for:
            return
        with self._giving_up_on_errors():
            earlier, self.session = self.session, self._tried_session(frame)
            self._built_for, self._is_dropped = needed, self.session is None
            if earlier and self.session:
                self.session.rings, self.session.has_past = earlier.rings, earlier.has_past

    def _tried_session(self, like: Frame) -> "Session | None":
        """Raises `FarwatchError` if the provider's results are wrong. Returns nothing if the kernels are faster."""
        from farwatch.edge.detector.onnx.session import Session

        frames = [_test_frame(like, seed) for seed in range(2)]
        count = _WARM_UP_FRAMES + _TIMED_FRAMES if self.keeps_the_faster else len(frames)
        model = self._new_model(self._has_colour)
        numba_ms = _milliseconds_a_frame(model, frames, count)
        expected = [plane.copy() for plane in _bank_of(model).planes()]

        model = self._new_model(self._has_colour)
        bank = _bank_of(model)
        session = Session(bank.graph(like), self._settings.provider, self._settings.threads)
        model.run_front = lambda *arguments: bank.deliver(session.run(bank.feeds(*arguments)))
        onnx_ms = _milliseconds_a_frame(model, frames, count)
        if _error_share(bank.planes(), expected) > bank.most_error_share:
            raise FarwatchError("its results differ from the kernels'")
        session.has_past = False
        if not self.keeps_the_faster:
            return session
        message = "a frame takes %.1f ms with the ONNX provider %s and %.1f ms with Numba, so %s runs the filter banks"
        log.info(message, onnx_ms, self._settings.provider, numba_ms, "ONNX" if onnx_ms < numba_ms else "Numba")
        return session if onnx_ms < numba_ms else None

    def _run(self, bank: "Bank", in_kernels: Callable[..., None], *arguments: Any) -> None:
        if self.session:
            with self._giving_up_on_errors():
                return bank.deliver(self.session.run(bank.feeds(*arguments)))
        return in_kernels(*arguments)

    @contextmanager
    def _giving_up_on_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = " ".join(str(error).split())
            if isinstance(error, ModuleNotFoundError):
                reason = f'{error.name} is not installed; in the farwatch checkout, run: pip install ".[onnx]"'
            elif isinstance(error, ImportError):
                reason = f"onnxruntime does not load, and if it is JetPack's it needs NumPy 1. {reason}".strip()
            self.session, self._is_dropped = None, True
            self.fault = f"the ONNX provider {self._settings.provider} failed, so Numba does its work: {reason}"
            log.warning("%s", self.fault)


def _bank_of(model: Model) -> "Bank":
    from farwatch.edge.detector.onnx.banks import bank_for

    return bank_for(model.front)


def _test_frame(like: Frame, seed: int) -> Frame:
    """Random squares of several sizes, in the format of a camera's frame. The real view may be dark or still."""
    random = np.random.default_rng(seed)

    def squares(shape: tuple[int, ...]) -> U8:
        plane = np.zeros(shape, np.uint8)
        for side in (2, 8, 32):
            coarse = random.integers(86, size=(shape[0] // side + 1, shape[1] // side + 1, *shape[2:]), dtype=np.uint8)
            plane += coarse.repeat(side, axis=1).repeat(side, axis=0)[: shape[0], : shape[1]]
        return plane

    chroma = like.chroma and (squares(like.chroma[0].shape), squares(like.chroma[1].shape))
    return replace(like, pixels=squares(like.pixels.shape), chroma=chroma)


def _milliseconds_a_frame(model: Model, frames: Sequence[Frame], count: int) -> float:
    seconds = []
    for frame in islice(cycle(frames), count):
        luma = Picture(frame.grey() if frame.pixels.ndim == 3 else frame.pixels, frame.limited_range)
        started = perf_counter()
        model.update(luma, frame, 1.0)
        seconds.append(perf_counter() - started)
    return 1000 * statistics.median(seconds[-_TIMED_FRAMES:])


def _error_share(found: Sequence[Plane], expected: Sequence[Plane]) -> float:
    error = sum(abs(one.astype(np.float32) - other).sum() for one, other in zip(found, expected, strict=True))
    return float(error / sum(abs(plane - np.float32(plane.mean())).sum() for plane in expected))
