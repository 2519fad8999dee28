import contextlib

import pytest

from farwatch.tools.hub.database import Database
from farwatch.tools.hub.history import History
from farwatch.tools.notify.store import Store
from support.messages import alert

DAY_S = 86400


@pytest.fixture
def kept(tmp_path):
    with contextlib.closing(Database(tmp_path / "history")) as database:
        yield Store(database, History(database))


def test_what_is_owed_is_given_up_after_a_month(kept):
    for event in ("told", "owed"):
        kept.owe(alert(event), event, {"phone": 0}, received=0)
    kept.note_told(kept.owed("phone", None, 0, 1))
    assert (kept.prune(29 * DAY_S), len(kept.owed("phone", None, 0, 9))) == (0, 1)
    assert (kept.prune(31 * DAY_S), kept.owed("phone", None, 0, 9)) == (1, [])


def test_past_the_quota_the_oldest_pictures_go_and_nothing_that_is_owed(tmp_path):
    database = Database(tmp_path / "history", durable=False)
    history = History(database, quota_mb=0.5)
    kept = Store(database, history)
    for event in "abcd":
        kept.owe(alert(event), event, {"phone": 0}, received=0)
        history.add_picture("mast", event, "snapshot", 1, bytes(120_000))
    assert [owed.has_picture for owed in kept.owed("phone", None, 0, 9)] == [False, False, True, True]


def test_news_that_waits_for_its_hours_holds_up_no_other(kept):
    kept.owe(alert("a"), "a", {"phone": 100}, received=0)
    kept.owe(alert("b"), "b", {"phone": 0}, received=1)
    assert [[owed.news.event for owed in kept.owed("phone", None, now, 9)] for now in (99, 100)] == [["b"], ["a", "b"]]
