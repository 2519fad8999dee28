import contextlib
import csv
import io
import json
import re
import sqlite3
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.errors import InputError
from farwatch.edge.evidence.pictures import Photographer, snapshot
from farwatch.edge.frame import Box, Frame
from farwatch.edge.privacy.mask import MaskedFrame
from farwatch.edge.protocol.events import MarkedEvent, Notice
from farwatch.tools.console.exports import as_csv
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.filters import HistoryFilter
from farwatch.tools.hub.history import History
from farwatch.tools.hub.records import fold
from farwatch.tools.subscriber.progress import Gap
from support.messages import event

NOW = 1_800_000_000


def heard(seq, kind="start", **fields):
    defaults = {"id": f"m{seq}", "event": f"e{seq}", "time": datetime.fromtimestamp(NOW - 9000 + seq, timezone.utc)}
    return MarkedEvent.model_validate_json(event(kind, seq=seq, **defaults | fields).model_dump_json())


def filled(messages, path=Path(":memory:"), quota_mb=10):
    history = History(Database(path), quota_mb)
    for message in messages:
        history.add_event(message, NOW)
    return history


def names(history, **wanted):
    entries = history.entries(HistoryFilter(**wanted))
    return [(e["first"], e["last"]) if e["kind"] == "gap" else e["latest"]["event"] for e in entries]


@given(st.permutations([1, 1, 2, 3, 3, 4]))
def test_an_event_is_one_alert_in_any_order_and_however_often_it_is_sent(order):
    messages = {
        1: heard(1, "start", event="e", zones=("gate",)),
        2: heard(2, "update", event="e", box=(0, 0, 8, 20), score=9, zones=("yard",)),
        3: heard(3, "update", event="e"),
        4: heard(4, "end", event="e", box=(0, 0, 4, 4), reason="left"),
    }
    (alert,) = filled(messages[seq] for seq in order).entries(HistoryFilter(kind="alert"))
    assert (alert["time"], alert["peak"], alert["zones"]) == (NOW - 8999, 9, ["gate", "yard"])
    assert (alert["latest"]["reason"], alert["size"], alert["camera_time"]) == ("left", [8, 20], NOW - 8999)


@pytest.mark.parametrize("stream", [None, "a"])
def test_a_gap_shows_until_messages_of_its_own_stream_fill_it(stream):
    history = filled([])
    history.add_gap(Gap("cam", stream or "", 8, 10), NOW - 100)
    afresh = {"event": "new", "stream": stream and "b", "time": datetime.fromtimestamp(NOW - 9, timezone.utc)}
    history.add_event(heard(9, **afresh), NOW)
    assert names(history) == ["new", (8, 10)]
    history.add_event(heard(9, stream=stream), NOW)
    assert names(history) == ["new", (10, 10), (8, 8), "e9"]
    for seq in (8, 10):
        history.add_event(heard(seq, stream=stream), NOW)
    assert names(history) == ["new", "e10", "e9", "e8"]


@pytest.mark.parametrize(("year", "trusted"), [(1970, False), (9999, True)])
def test_a_wrong_clock_gives_way_to_the_time_of_arrival(year, trusted):
    message = heard(1, time=datetime(year, 1, 1, tzinfo=timezone.utc), time_trusted=trusted)
    assert filled([message]).entries(HistoryFilter())[0]["time"] == NOW


def test_filters_and_pages():
    history = filled([heard(1, zones=("a'b",)), heard(2), heard(3, device="other", zones=("a'b",))])
    assert names(history, device="cam") == ["e2", "e1"]
    assert names(history, zone="a'b") == ["e3", "e1"]
    assert names(history, since=NOW - 8998, until=NOW - 8997) == ["e2"]
    assert names(history, before=history.entries(HistoryFilter(limit=1))[0]["number"], limit=1) == ["e2"]
    assert history.last_alerts() == {"cam": NOW - 8998, "other": NOW - 8997}


def test_a_zone_hides_no_notice():
    history = filled([heard(1)])
    history.add_notice(Notice(device="cam", time=NOW, time_trusted=True, frame=1, type="flood", text="Flood"), NOW)
    assert [entry["kind"] for entry in history.entries(HistoryFilter(zone="gate"))] == ["notice"]
    assert [entry["kind"] for entry in history.entries(HistoryFilter(mark="none"))] == ["alert"]


def test_a_mark_outlasts_later_messages_and_is_tallied():
    history = filled(map(heard, range(1, 5)))
    for number, mark in [(1, "false"), (2, "false"), (3, "real"), (4, "false"), (4, None)]:
        assert history.mark(number, mark)
    history.add_event(heard(5, "end", event="e2"), NOW)
    assert [names(history, mark=mark) for mark in ("false", "real", "none")] == [["e2", "e1"], ["e3"], ["e4"]]
    assert history.tallies(NOW - 8998) == {"cam": (NOW - 8999, 1, 1)}
    assert not history.mark(9, "real")


def test_the_export_has_every_alert_and_no_formula():
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", 'a;"=1', "a\n=1", 'Ærø, "a-b"']
    place = {"position": {"bearing_deg": 1, "longitude": -116.5}, "time": datetime.fromtimestamp(NOW, timezone.utc)}
    history = filled(heard(seq, zones=(texts[seq % 10],), **place) for seq in range(410))
    text = "".join(as_csv(history.every_alert(HistoryFilter())))
    rows = [*csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))]
    assert [row["event"] for row in rows] == [f"e{seq}" for seq in reversed(range(410))]
    assert (rows[0]["zones"], rows[0]["longitude"], rows[0]["time_utc"]) == (texts[-1], "-116.5", "2027-01-15 08:00:00")
    cells = [cell for row in rows for cell in re.split("[;\t\n]", row["zones"])]
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in cells)


def test_everything_survives_a_restart(tmp_path):
    with contextlib.closing(Database(tmp_path / "history")) as database:
        first = History(database)
        first.add_picture("cam", "e1", "snapshot", 1, b"before its event")
        first.add_event(heard(1), NOW)
    second = filled([heard(1), heard(3)], tmp_path / "history")
    assert names(second) == ["e3", "e1"]
    assert second.picture(second.entries(HistoryFilter())[-1]["snapshot"]) == b"before its event"


def test_the_quota_takes_old_pictures_and_then_old_alerts(tmp_path):
    database = Database(tmp_path / "history", durable=False)
    history = History(database, 0.6)
    for seq in range(1, 601):
        history.add_event(heard(seq), NOW)
        history.add_picture("cam", f"e{seq}", "snapshot", 1, bytes(20_000))
        if seq == 50:
            assert [bool(entry["snapshot"]) for entry in history.entries(HistoryFilter(limit=200))][::49] == [
                True,
                False,
            ]
    assert history.entries(HistoryFilter())[0]["snapshot"]
    assert names(history, until=NOW - 8990) == []
    database.close()
    assert 0.5e6 < (tmp_path / "history").stat().st_size <= 0.61e6


def test_a_file_that_cannot_be_used_is_left_alone(tmp_path):
    (tmp_path / "junk").write_bytes(b"junk" * 500)
    with pytest.raises(InputError, match="not a database"):
        Database(tmp_path / "junk")
    assert (tmp_path / "junk").read_bytes() == b"junk" * 500
    sqlite3.connect(tmp_path / "later").execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="a later farwatch"):
        Database(tmp_path / "later")


@pytest.mark.parametrize("size", [(640, 480), (2000, 300), (300, 1100)])
@pytest.mark.parametrize("box", [Box(5, 5, 10, 10), Box(280, 250, 8, 20), Box(0, 0, 290, 100)])
def test_the_target_is_cut_from_the_right_part_of_a_snapshot(size, box):
    photographer = Photographer(MaskedFrame(Frame(np.random.default_rng(0).integers(0, 255, size[::-1], np.uint8), 0)))
    alert = fold(None, heard(1, box=box, frame_size=size), NOW)
    x, y, width, height = alert.inset
    picture = snapshot(photographer.view, photographer.crop(box), event(box=box, frame_size=size))
    cut = picture[y : y + height, x : x + width]
    above_the_scale = np.s_[3:-30, 3:-3]
    assert np.array_equal(cut[above_the_scale], photographer.crop(box)[above_the_scale])
    assert photographer.view.shape[1::-1] == alert.view


def test_an_alert_that_the_first_release_stored_is_shown_and_continued():
    latest = {"id": "m4", "device": "cam", "time": "2026-06-01T12:00:00Z", "time_trusted": True, "event": "e4"}
    latest |= {"type": "start", "seq": 4, "score": 9.5, "threshold": 3.0, "margin": 3.1, "box": [84, 108, 20, 24]}
    latest |= {"frame_size": [320, 240], "zones": [], "path": [[83.0, 121.0]], "duration_s": 0.4, "reason": None}
    body = {"latest": latest | {"test": False}, "peak": 9.5, "zones": [], "updated": 1.0, "inset": None, "view": None}
    history = filled([heard(4)])
    history._ask("UPDATE entries SET body = ?", json.dumps(body))
    assert history.entries(HistoryFilter())[0].items() >= body.items()
    history.add_event(heard(5, "end", event="e4"), NOW)
    (alert,) = history.entries(HistoryFilter())
    assert (alert["latest"]["type"], alert["peak"]) == ("end", 9.5)
