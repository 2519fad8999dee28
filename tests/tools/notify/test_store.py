import contextlib
import sqlite3

import pytest

from farwatch.edge.errors import InputError
from farwatch.tools.notify import store
from farwatch.tools.notify.news import Alert
from farwatch.tools.notify.store import Store

DAY_S = 86400


def alert(event):
    return Alert(device="mast", event=event, time=0)


@pytest.fixture
def kept(tmp_path):
    with contextlib.closing(Store(tmp_path / "notify.sqlite")) as kept:
        yield kept


def test_what_is_owed_keeps_its_picture_until_it_is_given_up(kept):
    for event in ("told", "owed"):
        kept.owe(alert(event), event, {"phone": 0}, received=0)
        kept.add_picture("mast", event, b"jpeg", received=0)
    kept.note_told(kept.owed("phone", 0, 1))
    assert (kept.prune(29 * DAY_S), kept.picture(alert("told")), kept.picture(alert("owed"))) == (0, None, b"jpeg")
    assert (kept.prune(31 * DAY_S), kept.picture(alert("owed")), kept.owed("phone", 0, 9)) == (1, None, [])


def test_past_the_quota_the_oldest_pictures_go_and_no_alert(kept, monkeypatch):
    monkeypatch.setattr(store, "PICTURE_QUOTA_BYTES", 250)
    for event in "abcd":
        kept.owe(alert(event), event, {"phone": 0}, received=0)
        kept.add_picture("mast", event, bytes(100), received=0)
    kept.prune(0)
    assert [owed.has_picture for owed in kept.owed("phone", 0, 9)] == [False, False, True, True]


def test_news_that_waits_for_its_hours_holds_up_no_other(kept):
    kept.owe(alert("a"), "a", {"phone": 100}, received=0)
    kept.owe(alert("b"), "b", {"phone": 0}, received=1)
    assert [[owed.news.event for owed in kept.owed("phone", now, 9)] for now in (99, 100)] == [["b"], ["a", "b"]]


def test_a_later_format_and_a_damaged_file_are_refused_and_left_alone(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "later")) as database:
        database.execute("PRAGMA user_version = 2")
    (tmp_path / "damaged").write_bytes(b"?" * 4096)
    for name, cause in (("later", "version 2, from a later farwatch"), ("damaged", "not a database")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=cause):
            Store(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
