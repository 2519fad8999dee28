"""Sharing a frame between threads. Which thread computes a value never changes it."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

REACH = 4
"""How far beyond its strip a stage may read from the stages before it, in rows of the shortest stage."""

_LEAST_SHARED_VALUES = 100_000  # below this, waking a thread takes longer than the work
_STRIPS_PER_THREAD = 2


class Stage(NamedTuple):
    rows: int
    fill: Callable[..., object]
    """Its last two arguments are a strip: the first row, and the row after the last."""


class Job(NamedTuple):
    function: Callable[..., object]
    arguments: Sequence[object] = ()
    needs: Sequence[int] = ()
    """The places in the list of the earlier jobs that must have finished."""


class Workers:
    """A thread takes the next job when it is free, so one that shares its core with a decoder just does less."""

    def __init__(self, count: int) -> None:
        self.resize(count)

    def resize(self, count: int) -> None:
        """Jobs that were planned for the old count still give the same values. The old threads end by themselves."""
        self.count = count
        self._pool = ThreadPoolExecutor(max(count - 1, 1), "detector")  # starts no thread until it is given work

    def strips(self, rows: int, values: int) -> Sequence[tuple[int, int]]:
        """How work on so many values in all is cut up. Strips shrink, so that the threads finish together."""
        shared = self.count > 1 and values >= _LEAST_SHARED_VALUES
        count = max(min(_STRIPS_PER_THREAD * self.count, rows // REACH), 1) if shared else 1
        spare = rows - REACH * count
        left = (REACH * n + spare * n * (n + 1) // (count * (count + 1)) for n in range(count, -1, -1))
        return list(pairwise(rows - each for each in left))

    def plan(self, stages: Sequence[Stage], values: int) -> list[Job]:
        """Jobs that take every strip through the stages. Strips are cut on the shortest stage, and scaled for the rest.

        A stage starts on a strip once the stage before has finished that strip and its two neighbours. Threads
        therefore seldom wait for each other until the end.
        """
        least = min(rows for rows, _ in stages)
        strips, jobs = self.strips(least, values), list[Job]()
        for rows, fill in stages:
            before = range(len(jobs))[-len(strips) :]
            jobs += [
                Job(fill, (start * rows // least, stop * rows // least), before[max(k - 1, 0) : k + 2])
                for k, (start, stop) in enumerate(strips)
            ]
        return jobs if len(strips) > 1 else [Job(partial(_in_turn, jobs))]

    def in_stages(self, stages: Sequence[Stage], values: int) -> None:
        self.run(self.plan(stages, values))

    def over_rows(self, shape: tuple[int, ...], kernel: Callable[..., None], *arguments: object) -> None:
        """A single stage, `kernel(*arguments, start, stop)`, over `shape[0]` rows of `shape[1]` values."""
        self.run([Job(kernel, strip) for strip in self.strips(shape[0], shape[0] * shape[1])], *arguments)

    def for_each(self, job: Callable[..., object], cases: Iterable[Sequence[object]]) -> None:
        """Call `job(*case)` for cases that do not depend on each other. Put the longest first."""
        self.run([Job(job, case) for case in cases])

    def run(self, jobs: Sequence[Job], *shared: object) -> None:
        """Call each with the `shared` arguments and then its own. Return when all have finished, or raise one's error.

        A job may itself share out more jobs.
        """
        if self.count == 1 or len(jobs) == 1:
            _in_turn(jobs, *shared)
            return
        waiting = deque(enumerate(jobs))
        done: list[SimpleQueue[None]] = [SimpleQueue() for _ in jobs]  # a future costs more than many a job
        helpers = [self._pool.submit(_work, waiting, done, shared) for _ in range(min(self.count, len(jobs)) - 1)]
        try:
            _work(waiting, done, shared)
        finally:
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
        if error := next(filter(None, errors), None):
            raise error


def _in_turn(jobs: Sequence[Job], *shared: object) -> None:
    for function, arguments, _ in jobs:
        function(*shared, *arguments)


def _work(waiting: deque[tuple[int, Job]], done: Sequence[SimpleQueue[None]], shared: Sequence[object]) -> None:
    try:
        while True:
            try:
                index, (function, arguments, needs) = waiting.popleft()
            except IndexError:
                return
            for need in needs:
                done[need].put(done[need].get())
            function(*shared, *arguments)
            done[index].put(None)
    except BaseException:
        waiting.clear()
        for signal in done:
            signal.put(None)
        raise


class Scratch(threading.local, Generic[T]):
    """`own` is made anew for each thread that asks for it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self.own = make()
