"""What farwatch 0.2.0 left waiting still arrives: `version-2/state` has an event and its pictures from an outage."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from farwatch.edge.evidence.labels import label_of
from support.broker import eventually
from support.delivery import linked, opened, stored, waiting
from support.disks import small_disk, spoil
from support.messages import event

STORED = Path(__file__).parent / "version-2/state"
KEEPS = {"last_snapshot": True}


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(STORED, tmp_path / "state")


@pytest.fixture
def waited(tmp_path):
    """The topic and payload of each message and picture, and the privacy zones that were in force."""
    copy = shutil.copy(STORED / "outbox.sqlite", tmp_path / "copy.sqlite")
    with contextlib.closing(sqlite3.connect(copy)) as database:
        events = database.execute("SELECT label, payload FROM events WHERE seq > 2").fetchall()
        pictures = database.execute("SELECT label, payload FROM pictures").fetchall()
    assert (len(events), len(pictures)) == (2, 3)
    rows = [(label.decode().partition("#")[0], payload) for label, payload in events + pictures]
    return sorted(rows), label_of(pictures[0][1]).masked


def arrived(heard):
    sent = [(message.topic.removeprefix("farwatch/cam/"), message.payload) for message in list(heard.messages)]
    return sorted((topic, payload) for topic, payload in sent if payload and topic != "availability")


def evidence(state):
    return {path.relative_to(state): path.read_bytes() for path in state.glob("evidence/*/*")}


@pytest.mark.parametrize("quota_mb", [100, 0])
def test_events_and_pictures_arrive_once_also_if_the_outage_outlasts_the_upgrade(
    state, waited, broker, heard, quota_mb
):
    messages, zones = waited
    if not quota_mb:
        shutil.rmtree(state / "evidence")
    before = evidence(state)
    with opened(state) as outbox:
        assert (outbox.problems, outbox.health.pictures, sum(outbox.health.dropped.values())) == ([], 3, 0)
    assert [path.name for path in state.glob("outbox*") if b"JFIF" in path.read_bytes()] == []
    with linked(state, broker.url, KEEPS, lambda: zones, evidence={"quota_mb": quota_mb}) as uplink:
        eventually(lambda: arrived(heard) == messages and not uplink.waiting)
    assert evidence(state) == before


def test_the_stream_goes_on_and_delivered_events_can_still_be_fetched(state):
    with opened(state) as outbox:
        stored(outbox, event("end"))
        assert (waiting(outbox), len(set(waiting(outbox, "stream")))) == ([3, 4, 5], 1)
        assert [message.seq for message in outbox.find(outbox.state.stream, 1, 9, 9)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("fault", ["read-only", "a bad first block"])
def test_they_arrive_from_a_card_that_fails(tmp_path, waited, broker, heard, fault):
    messages, zones = waited
    with small_disk(tmp_path / "disk", 12) as disk:
        state = shutil.copytree(STORED, disk.folder / "state")
        if fault == "read-only":
            disk.remount("ro")
        else:
            spoil(state / "outbox.sqlite", [0])
            messages = [message for message in messages if message[0] == "event"]
        with linked(state, broker.url, KEEPS, lambda: zones):
            eventually(lambda: arrived(heard) == messages)
        assert not (state / "outbox.damaged").exists()


def test_its_pictures_stay_home_if_a_privacy_zone_came_with_the_upgrade(state, waited, broker, heard):
    messages, zones = waited
    with linked(state, broker.url, KEEPS, lambda: zones | {"new"}) as uplink:
        eventually(lambda: len(heard.json("event")) == 2 and not uplink.waiting)
    assert arrived(heard) == [message for message in messages if message[0] == "event"]
