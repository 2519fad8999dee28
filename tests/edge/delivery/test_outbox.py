import contextlib
import json
import math
import random
import shutil
import sqlite3
import threading
import time

import pytest

from farwatch.edge.delivery.outgoing import Queue
from farwatch.edge.delivery.store import Store
from support.broker import eventually
from support.delivery import ends, opened, stored, waiting
from support.disks import small_disk
from support.messages import event


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 2) as disk:
        yield disk


def add_pictures(outbox, count, size, kind="snapshot"):
    for number in range(count):
        outbox.add_picture(f"{kind}/e/{number}", bytes(size))
        eventually(lambda: outbox.is_stored)


def deliver(outbox, queue=Queue.EVENTS):
    eventually(lambda: outbox.is_stored)
    outbox.remove(outbox.head(queue, 10**6))


def kept(outbox):
    return [message.seq for message in outbox.find(outbox.state.stream, 0, 10**9, 10**6)]


def dropped(outbox):
    return {kind: count for kind, count in outbox.health.dropped.items() if count}


def test_messages_numbering_and_the_stream_outlast_a_restart(tmp_path):
    with opened(tmp_path) as outbox:
        stored(outbox, *(event("end", id=name) for name in "abc"))
        outbox.remove(outbox.head(Queue.EVENTS, 1))
        stream = outbox.state.stream
    with opened(tmp_path) as outbox:
        assert (waiting(outbox, "id"), waiting(outbox)) == (["b", "c"], [2, 3])
        deliver(outbox)
    with opened(tmp_path) as outbox:
        stored(outbox, event())
        assert (waiting(outbox), waiting(outbox, "stream"), outbox.problems) == ([4], [stream], [])
        assert kept(outbox) == [1, 2, 3, 4]


def test_adding_and_health_never_wait_for_the_card_and_an_alert_is_stored_before_earlier_pictures(
    tmp_path, monkeypatch
):
    written, hanging, mended, write = [], threading.Event(), threading.Event(), Store.write

    def slowly(store, state, messages, *rest):
        hanging.set()
        assert mended.wait(30)
        written.extend(message.topic for message in messages)
        write(store, state, messages, *rest)

    with opened(tmp_path) as outbox:
        monkeypatch.setattr(Store, "write", slowly)
        outbox.add_picture("snapshot/e/1", b"1")
        hanging.wait(30)
        outbox.add_picture("snapshot/e/2", b"2")
        outbox.add([event()])
        assert (outbox.health.events, outbox.health.pictures, outbox.problems, outbox.state.seq) == (1, 2, [], 0)
        mended.set()
    assert written == ["snapshot/e/1", "event", "snapshot/e/2"]


def test_an_event_that_was_left_open_is_ended_once_at_the_next_start(tmp_path):
    with opened(tmp_path) as outbox:
        stored(outbox, event(event="over"), event(event="open", score=9, zones=["gate"]), event("end", event="over"))
        stored(outbox, event("update", event="open", score=3, zones=["yard"], box=(9, 9, 9, 9)))
        deliver(outbox)
    for _ in range(2):
        with opened(tmp_path) as outbox:
            assert waiting(outbox) == [5]
            end = json.loads(outbox.head(Queue.EVENTS, 1)[0].message.payload)
    expected = {"event": "open", "type": "end", "reason": "interrupted", "score": 9, "zones": ["gate", "yard"]}
    assert end.items() >= (expected | {"box": [9, 9, 9, 9]}).items()


def test_the_quota_takes_clips_then_pictures_then_updates_and_counts_them(tmp_path):
    with opened(tmp_path, quota_mb=0.2) as outbox:
        stored(outbox, event("start"), event("update"))
        add_pictures(outbox, 3, 40_000)
        add_pictures(outbox, 1, 40_000, "clip")
        assert (outbox.depth(Queue.PICTURES), dropped(outbox)) == (3, {"clip": 1})
        for _ in range(50):
            stored(outbox, event("start"), *(event("update") for _ in range(9)), event("end"))
        kinds = waiting(outbox, "type")
        assert (kinds.count("start"), kinds.count("end"), outbox.depth(Queue.PICTURES)) == (51, 50, 0)
        assert dropped(outbox) == {"clip": 1, "picture": 3, "update": 451 - kinds.count("update")}
        assert waiting(outbox) == sorted(waiting(outbox))


def test_delivered_events_are_kept_within_the_quota_and_leave_room_for_new_pictures(tmp_path):
    with opened(tmp_path, quota_mb=0.4) as outbox:
        for _ in range(10):
            stored(outbox, *ends(200))
            deliver(outbox)
        before = kept(outbox)
        assert before == list(range(before[0], 2001))
        assert 500 < len(before) < 1000
        add_pictures(outbox, 3, 50_000)
        assert (outbox.depth(Queue.PICTURES), dropped(outbox)) == (3, {})
        assert 200 < len(kept(outbox)) < len(before)
    assert (tmp_path / "outbox.sqlite").stat().st_size < 0.6e6


def test_the_budget_sheds_clips_then_pictures_then_updates_and_never_a_start(tmp_path, monkeypatch):
    def spend(outbox):
        stored(outbox, event("start"), event("update"), event("end"))
        add_pictures(outbox, 1, 1000, "clip")
        add_pictures(outbox, 1, 1000)
        return " ".join(dropped(outbox))

    with opened(tmp_path, daily_budget_mb=0.04) as outbox:
        shed = [spend(outbox) for _ in range(20)]
    assert [*dict.fromkeys(shed)] == ["", "clip", "clip picture", "clip picture update"]
    with opened(tmp_path, daily_budget_mb=0.04) as outbox:
        before = dropped(outbox)["update"]
        spend(outbox)
        assert dropped(outbox)["update"] == before + 1, "a restart must not refill the budget"
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 2 * 86400)
        spend(outbox)
        assert dropped(outbox)["update"] == before + 1
        assert waiting(outbox, "type").count("start") == 22
        assert waiting(outbox) == list(range(1, len(waiting(outbox)) + 1))


def test_on_a_full_disk_events_take_the_reserve_then_every_picture_then_delivered_events(disk):
    evidence = [disk.folder / f"{number}.jpg" for number in range(2)]

    def make_room(_):
        return bool(evidence) and not evidence.pop().unlink()

    for path in evidence:
        path.write_bytes(bytes(100_000))
    with opened(disk.folder) as outbox:
        outbox.make_room, stages = make_room, []
        stored(outbox, *ends(300))
        deliver(outbox)
        add_pictures(outbox, 1, 50_000)
        while not any("wait in memory" in problem for problem in outbox.problems):
            disk.fill()
            stored(outbox, *ends(10))
            stages.append((outbox.depth(Queue.PICTURES), len(evidence), len(kept(outbox)) > outbox.depth(Queue.EVENTS)))
        assert [*dict.fromkeys(stages)] == [(1, 2, True), (0, 2, True), (0, 1, True), (0, 0, True), (0, 0, False)]
        assert waiting(outbox) == list(range(301, 301 + 10 * len(stages)))
        disk.empty()
        eventually(lambda: not outbox.problems)
    with opened(disk.folder) as outbox:
        assert (len(waiting(outbox)), dropped(outbox)) == (10 * len(stages), {"picture": 1})


@pytest.mark.parametrize("killed", [False, True])
def test_what_a_full_disk_has_no_room_for_is_counted_truly(disk, tmp_path, caplog, killed):
    with opened(disk.folder) as outbox:
        disk.fill()
        for _ in range(20):
            stored(outbox, *ends(50))
        stream = outbox.state.stream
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
            outbox.remove(outbox.head(Queue.EVENTS, 3))
            assert (numbers(outbox), outbox.depth(Queue.EVENTS)) == (given[-1:], 1)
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


@pytest.mark.parametrize("seed", range(4))
def test_dropped_pictures_leave_no_byte_behind_even_on_a_full_disk(disk, seed):
    chance, mark = random.Random(seed), b"private!"
    with opened(disk.folder, quota_mb=0.6) as outbox:
        for number in range(40):
            outbox.add_picture(f"snapshot/e/{number}", mark * chance.choice([10, 400, 1000, 9000]))
            stored(outbox, *ends(chance.randrange(8)))
            outbox.remove(outbox.head(Queue.PICTURES, chance.randrange(2)))
        (disk.folder / "outbox.damaged").write_bytes(mark)
        events = waiting(outbox)
        if seed % 2:
            disk.fill()
        outbox.add_picture("snapshot/e/large", mark * 200_000)
        assert outbox.drop_pictures()
        assert (outbox.depth(Queue.PICTURES), waiting(outbox)) == (0, events)
        assert [path.name for path in disk.folder.iterdir() if mark in path.read_bytes()] == []


def test_pictures_that_cannot_be_deleted_are_held_back_and_deleted_later(disk):
    with opened(disk.folder) as outbox:
        outbox.add_picture("snapshot/e/1", b"private!")
    disk.remount("ro")
    with opened(disk.folder) as outbox:
        assert not outbox.drop_pictures()
        add_pictures(outbox, 1, 3)
        assert [queued.message.payload for queued in outbox.head(Queue.PICTURES, 9)] == [bytes(3)]
        disk.remount("rw")
        eventually(lambda: not outbox.problems)
        assert b"private!" not in (disk.folder / "outbox.sqlite").read_bytes()
        assert (outbox.depth(Queue.PICTURES), dropped(outbox)) == (1, {"picture": 1})


def test_the_work_of_sending_a_message_does_not_grow_with_the_queue(tmp_path):
    def steps(count):
        counted = []
        with opened(tmp_path / str(count)) as outbox:
            stored(outbox, *ends(count))
            outbox._storage._disk._database.set_progress_handler(lambda: counted.append(1), 10)
            for _ in range(10):
                assert outbox.health.events
                outbox.remove(outbox.head(Queue.EVENTS, 10))
            return len(counted)

    assert math.isclose(steps(2000), steps(110), rel_tol=0.1)
