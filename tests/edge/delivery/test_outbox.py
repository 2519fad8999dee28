import contextlib
import json
import random
import sqlite3
import time

import pytest

from farwatch.edge.config.delivery import OutboxSettings
from farwatch.edge.delivery import outbox as outbox_module
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.store import Lane
from support.messages import event


def opened(folder, **settings):
    return contextlib.closing(Outbox(folder, OutboxSettings(**settings)))


def waiting(outbox, field="seq"):
    return [json.loads(queued.letter.payload)[field] for queued in outbox.head(Lane.EVENTS, 10**6)]


def pragma(outbox, text):
    """Have SQLite itself refuse writes, with the errors that a full or read-only disk gives."""
    outbox._disk._database.execute(f"PRAGMA {text}")


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(outbox_module, "_RETRY_S", 0)


def test_messages_and_numbering_outlast_a_restart_until_removed(tmp_path):
    with opened(tmp_path) as outbox:
        outbox.add([event(id=name) for name in "abc"])
        outbox.remove(outbox.head(Lane.EVENTS, 1))
    with opened(tmp_path) as outbox:
        assert (waiting(outbox, "id"), waiting(outbox)) == (["b", "c"], [2, 3])
        outbox.remove(outbox.head(Lane.EVENTS, 2))
    with opened(tmp_path) as outbox:
        outbox.add([event()])
        assert (waiting(outbox), outbox.problems) == ([4], [])


def test_the_quota_takes_pictures_then_updates_and_counts_them(tmp_path):
    with opened(tmp_path, quota_mb=0.1) as outbox:
        outbox.add([event("start"), event("update")])
        for _ in range(3):
            outbox.add_picture("snapshot/e/1", bytes(30_000))
        assert (outbox.depth(Lane.PICTURES), outbox.dropped["picture"], outbox.dropped["update"]) == (2, 1, 0)
        for _ in range(30):
            outbox.add([event("start"), *(event("update") for _ in range(9)), event("end")])
        kinds = waiting(outbox, "type")
        assert (kinds.count("start"), kinds.count("end"), outbox.depth(Lane.PICTURES)) == (31, 30, 0)
        assert outbox.dropped["update"] == 271 - kinds.count("update") > 0
        assert waiting(outbox) == sorted(waiting(outbox))


def test_the_budget_sheds_pictures_then_updates_and_never_a_start(tmp_path, monkeypatch):
    def spend(outbox):
        outbox.add([event("start"), event("update")])
        outbox.add_picture("snapshot/e/1", bytes(1000))
        return [kind for kind, count in outbox.dropped.items() if count]

    with opened(tmp_path, daily_budget_mb=0.01) as outbox:
        shed = [spend(outbox) for _ in range(12)]
    assert (shed[0], next(filter(None, shed)), shed[-1]) == ([], ["picture"], ["picture", "update"])
    with opened(tmp_path, daily_budget_mb=0.01) as outbox:
        before = outbox.dropped["update"]
        spend(outbox)
        assert outbox.dropped["update"] == before + 1, "a restart must not refill the budget"
        later = time.monotonic() + 2 * 86400
        monkeypatch.setattr(time, "monotonic", lambda: later)
        spend(outbox)
        assert outbox.dropped["update"] == before + 1
        assert waiting(outbox, "type").count("start") == 14
        assert waiting(outbox) == list(range(1, len(waiting(outbox)) + 1))


@pytest.mark.parametrize(
    ("fault", "cure", "report"),
    [("max_page_count = 1", "max_page_count = 9999", "full"), ("query_only = ON", None, "readonly")],
)
def test_a_failing_disk_is_reported_and_bridged_in_order(tmp_path, no_pause, fault, cure, report):
    with opened(tmp_path) as outbox:
        outbox.add([event(), event()])
        pragma(outbox, fault)
        outbox.add([event() for _ in range(40)])
        assert report in outbox.problems[0]
        if cure:
            pragma(outbox, cure)
        outbox.mend()
        assert (outbox.problems, waiting(outbox)) == ([], list(range(1, 43)))
    with opened(tmp_path) as outbox:
        assert waiting(outbox) == list(range(1, 43))


def test_delivery_goes_on_where_nothing_can_be_written_or_deleted(tmp_path, monkeypatch):
    with opened(tmp_path) as outbox:
        outbox.add([event(), event()])
        pragma(outbox, "query_only = ON")
        monkeypatch.setattr("os.access", lambda *_: False)
        outbox.add([event(), event()])
        outbox.remove(outbox.head(Lane.EVENTS, 3))
        assert (waiting(outbox), outbox.depth(Lane.EVENTS)) == ([4], 1)


def test_on_a_full_disk_pictures_make_room_for_events(tmp_path):
    with opened(tmp_path) as outbox:
        outbox.add_picture("snapshot/e/1", bytes(100_000))
        pragma(outbox, "max_page_count = 1")
        outbox.add([event() for _ in range(40)])
        assert (outbox.problems, outbox.dropped["picture"], len(waiting(outbox))) == ([], 1, 40)


def test_a_state_directory_that_cannot_be_made_is_reported(tmp_path):
    (tmp_path / "file").touch()
    with opened(tmp_path / "file/state") as outbox:
        outbox.add([event()])
        assert (waiting(outbox), "Not a directory" in outbox.problems[0]) == ([1], True)


def test_a_later_format_is_left_untouched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "outbox.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    before = (tmp_path / "outbox.sqlite").read_bytes()
    with opened(tmp_path) as outbox:
        outbox.add([event()])
        assert (waiting(outbox), "later farwatch" in outbox.problems[0]) == ([1], True)
    assert (tmp_path / "outbox.sqlite").read_bytes() == before


def test_a_flipped_bit_costs_one_message(tmp_path):
    path = tmp_path / "outbox.sqlite"
    with opened(tmp_path) as outbox:
        outbox.add([event(id=name) for name in ("first", "second", "third")])
    path.write_bytes(path.read_bytes().replace(b"second", b"secund"))
    with opened(tmp_path) as outbox:
        waiting(outbox)  # finds the damage
        outbox.add([event()])
        assert waiting(outbox) == [1, 3, 4]
        assert "damaged" in outbox.problems[0]


@pytest.mark.parametrize("seed", range(20))
def test_any_damage_leaves_a_working_outbox_and_only_true_messages(tmp_path, seed):
    chance, path = random.Random(seed), tmp_path / "outbox.sqlite"
    with opened(tmp_path) as outbox:
        outbox.add([event(id=f"{number:03}") for number in range(100)])
    data = bytearray(path.read_bytes())
    start, length = chance.randrange(len(data)) if seed else 0, chance.choice([1, 100, 5000])
    data[start : start + length] = chance.randbytes(length)
    path.write_bytes(data[:start] if seed % 7 == 6 else data)
    with opened(tmp_path) as outbox:
        waiting(outbox)
        outbox.add([event(id="new")])
        *kept, last = waiting(outbox, "id")
        assert (last, kept) == ("new", sorted(set(kept)))
        assert len(kept) == 100 or "damaged" in outbox.problems[0]
