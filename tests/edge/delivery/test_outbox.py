import contextlib
import json
import math
import shutil
import sqlite3
import threading
import time

import pytest

from farwatch.edge.delivery.database import OutboxDatabase
from support.broker import eventually
from support.delivery import ends, opened, picture, stored, waiting
from support.disks import small_disk
from support.messages import event


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 2) as disk:
        yield disk


def deliver(outbox):
    eventually(lambda: outbox.is_stored)
    outbox.remove(outbox.head("events", 10**6))


def kept(outbox):
    return [message.seq for message in outbox.find(outbox.state.stream, 0, 10**9, 10**6)]


def dropped(outbox):
    return {kind: count for kind, count in outbox.health.dropped.items() if count}


def test_messages_numbering_and_the_stream_outlast_a_restart(tmp_path):
    with opened(tmp_path) as outbox:
        stored(outbox, *(event("end", id=name) for name in "abc"))
        outbox.remove(outbox.head("events", 1))
        stream = outbox.state.stream
    with opened(tmp_path) as outbox:
        assert (waiting(outbox, "id"), waiting(outbox)) == (["b", "c"], [2, 3])
        deliver(outbox)
    with opened(tmp_path) as outbox:
        stored(outbox, event())
        assert (waiting(outbox), waiting(outbox, "stream"), outbox.problems) == ([4], [stream], [])
        assert kept(outbox) == [1, 2, 3, 4]


def test_adding_and_health_never_wait_for_the_card(tmp_path, monkeypatch):
    hanging, mended, write = threading.Event(), threading.Event(), OutboxDatabase.write
    with opened(tmp_path) as outbox:
        monkeypatch.setattr(
            OutboxDatabase, "write", lambda *all, **named: (hanging.set(), mended.wait(30), write(*all, **named))
        )
        outbox.add([event("end")])
        assert hanging.wait(30)
        outbox.add([event("end")])
        assert (outbox.health.events, outbox.problems, outbox.state.seq) == (2, [], 0)
        mended.set()
        assert waiting(outbox) == [1, 2]


def test_an_event_that_was_left_open_is_ended_once_at_the_next_start(tmp_path):
    with opened(tmp_path) as outbox:
        stored(outbox, event(event="over"), event(event="open", score=9, zones=["gate"]), event("end", event="over"))
        stored(outbox, event("update", event="open", score=3, zones=["yard"], box=(9, 9, 9, 9)))
        deliver(outbox)
    for _ in range(2):
        with opened(tmp_path) as outbox:
            assert waiting(outbox) == [5]
            end = json.loads(outbox.head("events", 1)[0].message.payload)
    expected = {"event": "open", "type": "end", "reason": "interrupted", "score": 9, "zones": ["gate", "yard"]}
    assert end.items() >= (expected | {"box": [9, 9, 9, 9]}).items()


def passage(name):
    """An event that is confirmed by its second update."""
    possible = [event(kind, event=name, level="possible") for kind in ("start", "update")]
    return [
        *possible,
        event("update", event=name, confirms=True),
        event("update", event=name),
        event("end", event=name),
    ]


def test_the_quota_takes_updates_then_ends_and_keeps_starts_and_the_updates_that_confirm(tmp_path):
    with opened(tmp_path, quota_mb=0.29) as outbox:
        for number in range(120):
            stored(outbox, *passage(str(number)))
        kinds = waiting(outbox, "type")
        assert (kinds.count("start"), kinds.count("update"), waiting(outbox, "confirms").count(True)) == (120, 120, 120)
        assert dropped(outbox) == {"update": 240, "end": 120 - kinds.count("end")}
        assert waiting(outbox) == sorted(waiting(outbox))


def test_delivered_events_are_kept_within_the_quota(tmp_path):
    with opened(tmp_path, quota_mb=0.4) as outbox:
        for _ in range(10):
            stored(outbox, *ends(200))
            deliver(outbox)
        assert kept(outbox) == list(range(kept(outbox)[0], 2001))
        assert 500 < len(kept(outbox)) < 1000
    assert (tmp_path / "outbox.sqlite").stat().st_size < 0.6e6


def test_a_spent_budget_sheds_updates_but_for_the_one_that_confirms_and_says_so(tmp_path, monkeypatch):
    with opened(tmp_path, daily_budget_mb=0.02) as outbox:
        stored(outbox, *passage("first"))
        assert (dropped(outbox), outbox.problems) == ({}, [])
        for number in range(19):
            stored(outbox, *passage(str(number)))
        assert "updates and resends are not sent" in outbox.problems[0]
    with opened(tmp_path, daily_budget_mb=0.02) as outbox:
        before = dropped(outbox)["update"]
        stored(outbox, *passage("after a restart"))
        assert dropped(outbox)["update"] == before + 2, "a restart must not refill the budget"
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 2 * 86400)
        stored(outbox, *passage("two days on"))
        assert (dropped(outbox), outbox.problems) == ({"update": before + 2}, [])
        assert waiting(outbox, "type").count("start") == waiting(outbox, "confirms").count(True) == 22
        assert waiting(outbox) == list(range(1, len(waiting(outbox)) + 1))


def test_on_a_full_disk_events_take_the_reserve_then_sent_pictures_then_waiting_ones_then_delivered_events(disk):
    with opened(disk.folder) as outbox:
        outbox._mend = lambda: None  # or how much room is set aside would depend on when it ran
        for number in range(2):
            outbox.evidence.add("snapshot", picture(number, bytes(140_000)), to_send=number == 0)
        outbox.evidence.flush(30)
        stages = []
        stored(outbox, *ends(300))
        deliver(outbox)
        while not any("wait in memory" in problem for problem in outbox.problems):
            disk.fill()
            stored(outbox, *ends(10))
            pictures = [path.name for path in sorted(disk.folder.rglob("*.jpg"))]
            stages.append((*pictures, len(kept(outbox)) > outbox.depth("events")))
        unsent = "snapshot-1.unsent.jpg"
        assert [*dict.fromkeys(stages)] == [(unsent, "snapshot-1.jpg", True), (unsent, True), (True,), (False,)]
        assert waiting(outbox) == list(range(301, 301 + 10 * len(stages)))
        del outbox._mend
        disk.empty()
        eventually(lambda: not outbox.problems)
    with opened(disk.folder) as outbox:
        assert (len(waiting(outbox)), dropped(outbox)) == (10 * len(stages), {})
        assert outbox.health.pictures == 1, "it waited in memory, and went back to the disk"


@pytest.mark.parametrize("killed", [False, True])
def test_what_a_full_disk_has_no_room_for_is_counted_truly(disk, tmp_path, caplog, killed):
    with opened(disk.folder) as outbox:
        disk.fill()
        for _ in range(20):
            stored(outbox, *ends(50))
        stream = outbox.state.stream
        with outbox._lock:  # it keeps trying the disk, and a copy takes longer than a kill
            copy = shutil.copytree(disk.folder, tmp_path / "copy")  # as a kill would leave it
    disk.empty()
    with opened(copy if killed else disk.folder) as outbox:
        saved, lost = len(waiting(outbox)), dropped(outbox)["end"]
        assert (saved >= 400, lost > 0, saved + lost) == (True, True, 1000)
        assert (outbox.state.stream, outbox.state.seq) == (stream, 1000)
        assert f"{lost} messages found no room" in outbox.problems[0]
        assert f"{saved} messages wait in the outbox" in caplog.text
        assert f"{lost} messages could not be stored" in caplog.text


def test_on_a_read_only_card_delivery_goes_on_and_no_number_is_given_twice(disk):
    def numbers(outbox):
        return list(zip(waiting(outbox, "stream"), waiting(outbox), strict=True))

    with opened(disk.folder) as outbox:
        stored(outbox, *ends(2))
        given = numbers(outbox)
    disk.remount("ro")
    for _ in range(2):
        with opened(disk.folder) as outbox:
            stored(outbox, *ends(2))
            assert ("readonly" in outbox.problems[0], numbers(outbox)[:2]) == (True, given[:2])
            given += numbers(outbox)[2:]
            outbox.remove(outbox.head("events", 3))
            assert (numbers(outbox), outbox.depth("events")) == (given[-1:], 1)
    assert len(set(given)) == 6
    with opened(disk.folder) as outbox:
        stored(outbox, *ends(2))
        before = numbers(outbox)
        disk.remount("rw")
        eventually(lambda: not outbox.problems)
    with opened(disk.folder) as outbox:
        stored(outbox, *ends(1))
        assert numbers(outbox) == [*before, (before[-1][0], 3)]
        assert outbox.health.earlier_streams == {given[0][0]: 2}


def test_a_state_directory_that_cannot_be_made_is_reported_and_taken_up_later(tmp_path):
    with opened(tmp_path / "away/state") as outbox:
        stored(outbox, event("end", id="old"))
    (tmp_path / "away").rename(tmp_path / "card")
    (tmp_path / "away").touch()
    with opened(tmp_path / "away/state") as outbox:
        stored(outbox, event("end", id="new"))
        assert (waiting(outbox, "id"), "Not a directory" in outbox.problems[0]) == (["new"], True)
        (tmp_path / "link").symlink_to("card")
        (tmp_path / "link").replace(tmp_path / "away")
        eventually(lambda: not outbox.problems)
        assert (waiting(outbox, "id"), len(set(waiting(outbox, "stream")))) == (["old", "new"], 2)


def test_a_later_format_is_left_untouched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "outbox.sqlite")) as database:
        database.execute("PRAGMA user_version = 3")
    before = (tmp_path / "outbox.sqlite").read_bytes()
    with opened(tmp_path) as outbox:
        stored(outbox, event())
        assert (waiting(outbox), "later farwatch" in outbox.problems[0]) == ([1], True)
    assert (tmp_path / "outbox.sqlite").read_bytes() == before


def test_the_work_of_sending_a_message_does_not_grow_with_the_queue(tmp_path, monkeypatch):
    monkeypatch.setattr("farwatch.edge.delivery.outbox._MEND_EVERY_S", 3600)  # its steps would be counted too

    def steps(count):
        counted = []
        with opened(tmp_path / str(count)) as outbox:
            stored(outbox, *ends(count))
            outbox._disk._connection.set_progress_handler(lambda: counted.append(1), 10)
            for _ in range(10):
                assert outbox.health.events
                outbox.remove(outbox.head("events", 10))
            return len(counted)

    assert math.isclose(steps(2000), steps(110), rel_tol=0.1)
