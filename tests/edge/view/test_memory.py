import threading

import numpy as np

from farwatch.edge.frame import Frame
from farwatch.edge.view import memory
from farwatch.edge.view.known import KnownView
from farwatch.edge.view.memory import Setup, ViewMemory
from farwatch.edge.view.summary import FrameSummary

SETUP, ALL_PUBLIC = Setup(160, 120, 0), np.ones((120, 160), np.uint8)


def offer(views, seed, mask=ALL_PUBLIC):
    picture = np.random.default_rng(seed).integers(256, size=(12, 16), dtype=np.uint8).repeat(10, 0).repeat(10, 1)
    views.offer(KnownView.of(FrameSummary.at(Frame(picture, 0))), SETUP, frozenset(), lambda: mask)
    done = threading.Event()
    views._jobs.put(done.set)
    assert done.wait(60)


def test_a_view_that_keeps_changing_is_written_once_an_hour_and_never_by_the_caller(tmp_path, monkeypatch):
    writers, clock = [], [0.0]
    monkeypatch.setattr(memory, "write_whole", lambda *_: writers.append(threading.current_thread()))
    monkeypatch.setattr(memory, "monotonic", lambda: clock[0])
    views = ViewMemory(tmp_path)
    for seed in range(60):
        clock[0] = 600.0 * seed
        offer(views, seed)
    assert len(writers) == 3 + 9
    assert threading.current_thread() not in writers
    assert len(views.recall(SETUP)) == 6
    assert not views.recall(SETUP._replace(width=320))
    views.close(60)


def test_nothing_is_stored_while_a_privacy_zone_cannot_be_found(tmp_path):
    views = ViewMemory(tmp_path)
    offer(views, 0, mask=None)
    assert not any(tmp_path.iterdir())
    offer(views, 0)
    assert any(tmp_path.iterdir())
    views.protect(frozenset(["new"]))
    views.close(60)
    assert not any(tmp_path.iterdir())


def test_a_card_that_cannot_be_written_is_a_problem(tmp_path):
    (tmp_path / "state").touch()
    views = ViewMemory(tmp_path / "state")
    offer(views, 0)
    assert "the view cannot be stored" in views.problem
    views.close(60)
