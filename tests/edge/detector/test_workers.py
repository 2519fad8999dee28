import threading
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.detector.workers import REACH, Job, Stage, Workers

MANY_VALUES = 10**7


@given(st.integers(1, 5000), st.integers(1, 64))
def test_strips_cover_the_rows_once_and_none_is_shorter_than_a_stage_reaches(rows, threads):
    strips = Workers(threads).strips(rows, MANY_VALUES)
    assert (strips[0][0], strips[-1][1]) == (0, rows)
    assert all(upper[1] == lower[0] for upper, lower in pairwise(strips))
    assert min(stop - start for start, stop in strips) >= min(REACH, rows)


def test_a_stage_waits_for_a_slow_neighbour_while_distant_strips_go_on():
    went_on, order = threading.Event(), []

    def first(start, stop):
        if start == 0:
            assert went_on.wait(30)
        order.append(("first", start))

    def second(start, stop):
        order.append(("second", start))
        went_on.set()

    workers = Workers(4)
    workers.in_stages([Stage(100, first), Stage(100, second)], MANY_VALUES)
    neighbour = workers.strips(100, MANY_VALUES)[1][0]
    assert order.index(("first", 0)) < min(order.index(("second", 0)), order.index(("second", neighbour)))


@pytest.mark.parametrize("failing_thread", ["caller", "helper"])
def test_an_error_reaches_the_caller_and_leaves_no_thread_waiting(failing_thread):
    workers, both, caller = Workers(2), threading.Barrier(2), threading.current_thread()

    def job():
        both.wait(30)
        if (threading.current_thread() is caller) == (failing_thread == "caller"):
            raise KeyError(failing_thread)

    with pytest.raises(KeyError, match=failing_thread):
        workers.run([Job(job), Job(job), Job(list, needs=[0, 1])])
    workers.run([Job(both.wait, [30])] * 2)


def test_a_job_may_share_out_more_jobs():
    workers, both, seen = Workers(2), threading.Barrier(2), []

    def job(first):
        both.wait(30)
        workers.for_each(seen.append, [(first,), (first + 1,)])

    workers.for_each(job, [(0,), (2,)])
    assert sorted(seen) == [0, 1, 2, 3]
