"""Sharing a frame between threads. Each output value has one writer, so results do not depend on their number."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import pairwise

_LEAST_SHARED_VALUES = 100_000  # below this, waking a thread takes longer than the work


class Workers:
    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(count - 1, 1), "detector")  # starts no thread until it is given work

    def each(self, job: Callable[[int], None]) -> None:
        """Call `job(worker)` once on every thread, and return when all have finished."""
        others = [self._pool.submit(job, worker) for worker in range(1, self.count)]
        try:
            job(0)
        finally:
            wait(others)
        for other in others:
            other.result()

    def bands(self, rows: int) -> Sequence[tuple[int, int]]:
        """Each worker's first row and the row after its last."""
        return list(pairwise(rows * worker // self.count for worker in range(self.count + 1)))

    def over_rows(self, shape: tuple[int, ...], kernel: Callable[..., None], *arguments: object) -> None:
        """Call `kernel(*arguments, start, stop)` for bands that cover `shape[0]` rows of `shape[1]` values."""
        job = partial(kernel, *arguments)
        if self.count == 1 or shape[0] * shape[1] < _LEAST_SHARED_VALUES:
            job(0, shape[0])
        else:
            bands = self.bands(shape[0])
            self.each(lambda worker: job(*bands[worker]))
